"""A driver's side of the pipe. Drivers run in their peer's environment, and import nothing of memfold.

A request is one line, `{"call": NAME, "arguments": [...]}`, and so is its answer. A driver does its own timing.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any


def seconds(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def serve(*calls: Callable[..., Any]) -> None:
    by_name = {call.__name__: call for call in calls}
    # Whatever a library prints must not land among the answers.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for request in map(json.loads, sys.stdin):
            print(json.dumps(by_name[request["call"]](*request["arguments"])), file=answers, flush=True)
