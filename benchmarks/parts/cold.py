"""A new process for each call, from the shell, with the daemon running.

The floor is a Python that only imports grpc and protobuf. mem0 has no daemon, so its script opens the store and
loads the model each time. The hook, `list` and `remember` work on a project of 20 facts.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import Bench
from harness import Work, command, folder_of, machine, medians, run
from results import Beats, Row, Within

_BARE = "import grpc, google.protobuf"
_ROUNDS, _MEM0_ROUNDS = 30, 7
_PROJECT_FACTS = 20


def hook(home: Path, project: Path, config: Path, must_answer: bool = True) -> Work:
    """Claude Code's SessionStart hook, for a linked config folder."""
    event = {"cwd": str(project), "transcript_path": str(config / "projects" / "project" / "session.jsonl")}
    ask = command(home, "hook", cwd=project, stdin=json.dumps(event))

    def call() -> None:
        # It exits with 0 whatever happens.
        if not ask() and must_answer:
            raise RuntimeError("The hook gave no digest.")

    return call


def calls(bench: Bench) -> Iterator[Row]:
    root, config = bench.folder(), bench.folder()
    home, project = root / "home", root / "shop"
    run(["git", "init", project])

    def query() -> str:
        return bench.corpus.queries(1, bench.small)[0]

    def recall(size: int) -> Work:
        loaded = bench.memfold(size)
        return lambda: command(loaded.home, "recall", query(), cwd=loaded.project)()

    with machine(home, root / "area") as client:
        client.import_path(folder_of(root / "notes", bench.corpus.facts(_PROJECT_FACTS)), project)
        command(home, "link", "claude", "--yes", "--config-dir", config)()
        few, hooked = str(_PROJECT_FACTS), hook(home, project, config)
        work = {("hook", few): hooked} | {("recall", f"{size:,}"): recall(size) for size in (bench.small, bench.medium)}
        for line in "status", "stores", "list", "list --json":
            work[line, few] = command(home, *line.split(), cwd=project)
        work["remember", few] = lambda: command(home, "remember", *bench.corpus.new_facts(1), "--store", "global")()
        usual = {"MEMFOLD_HOME": "", "HOME": str(root), "XDG_DATA_HOME": "", "XDG_CONFIG_HOME": ""}
        work["stores", "no MEMFOLD_HOME"] = command(home, "stores", env=usual)
        try:
            times = medians(work | {(_BARE, ""): partial(run, [sys.executable, "-c", _BARE])}, _ROUNDS)
        finally:
            command(home, "daemon", "stop", env=usual)()
        for line, size in work:
            yield Within(f"Cold `{line}`", size, times[line, size], "bare Python", times[_BARE, ""], 1.5)

        for count in bench.small, bench.medium:
            script = bench.mem0(count).one_shot()
            entries = {"recall": recall(count), "hook": hooked, "mem0": lambda script=script: script(query())}
            found = medians(entries, _MEM0_ROUNDS)
            yield Beats("Cold `recall`", f"{count:,}", found["recall"], "mem0's script", found["mem0"], 8)
            if count == bench.small:
                yield Beats("Cold `hook`", few, found["hook"], f"mem0's script at {count:,}", found["mem0"], 8)
