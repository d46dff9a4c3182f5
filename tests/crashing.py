"""Kills a working machine with SIGKILL again and again, and checks it after each death.

Usage: crashing.py FOLDER KILLS. The machine is a fork of this process, so a round takes no time to start.
"""

import collections
import os
import random
import select
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

from memfold_sync import packing
from rig import Box, deliver, tree

ROUNDS_FOR_A_HOME = 25
COPIES = 3


def work(root, chance, report):
    """Never returns. `report` gets the step that begins, or a text once its write is acknowledged."""
    report("start")
    box = Box(root, area=False)
    for number in range(10**9):
        stores, text = sorted(box.stores()), f"{os.getpid()}-{number}"
        step = chance.choice(["write", "journal", "merge", "consolidate", "pack"])
        report(step)
        if step == "merge" and len(stores) > 1:
            box.merge(*chance.sample(stores, 2))
        elif step == "merge":
            box.undo(box.log("merge")[0].change)
        elif step == "consolidate":
            # One change holds all copies of a text, and so does the one that absorbs them.
            store = box.new_store("copies", {f"{text}-{copy}.md": f"copy{text}" for copy in range(COPIES)})
            box.consolidate(store, apply=True)
        elif step == "pack":
            for _ in range(3):
                box.label(stores[0], text)
                box.replica.publish()
        else:
            (box.remember if step == "write" else box.journal)(f"<{text}>", chance.choice(stores))
            report(f"<{text}>")


def kill_once(root, chance):
    """Returns what the machine reported before it died."""
    reader, writer = os.pipe()
    seed = chance.random()
    if not (pid := os.fork()):
        try:
            work(root, random.Random(seed), lambda line: os.write(writer, line.encode() + b"\n"))
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    select.select([reader], [], [])
    time.sleep(chance.uniform(0, 0.25))
    os.kill(pid, signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL, "the machine failed by itself"
    with open(reader) as reports:
        return reports.read().split()


def check(box, acknowledged):
    shown = b"".join(tree(box.stores_dir).values()).decode()
    assert all(shown.count(text) == 1 for text in acknowledged), "an acknowledged write is lost or doubled"
    facts = [fact for store in box.stores() for fact in box.facts(store, invalidated=True) if "copy" in fact.text]
    assert set(collections.Counter(fact.text for fact in facts).values()) <= {COPIES}, "an import is half applied"
    live = collections.Counter(fact.text for fact in facts if fact.live)
    assert all(live[fact.text] in (1, COPIES) for fact in facts), "a consolidation is half applied"
    assert {path.name for path in box.stores_dir.iterdir()} == {*box.stores(), "global"}, "a merge is half applied"
    assert not box.log("edit") + box.log("delete"), "the crash was taken for a user's doing"
    assert set(box.problems()) <= {"restored"}, box.problems()


def run(folder, kills):
    packing.TIERS = [(1 << 20, 3)]
    import memfold_daemon.consolidation.runs  # Once, not in each fork.
    import memfold_daemon.index.searching  # noqa: F401

    chance, during, writes = random.Random(0), collections.Counter(), 0
    for first in range(0, kills, ROUNDS_FOR_A_HOME):
        box, acknowledged = Box(folder / "machine").without_models(), []
        for label in "xy":
            box.new_store(label)
        for _ in range(min(ROUNDS_FOR_A_HOME, kills - first)):
            box.stop()
            reports = kill_once(box.root, chance)
            acknowledged += [line for line in reports if line.startswith("<")]
            during[next(line for line in reversed(reports) if not line.startswith("<"))] += 1
            box.start()
            check(box, acknowledged)
        other = Box(folder / "other")
        deliver(box, other)
        assert tree(other.stores_dir, derived=True) == tree(box.stores_dir, derived=True), "the area lacks something"
        for machine in box, other:
            machine.stop()
            shutil.rmtree(machine.root)
        writes += len(acknowledged)
    print(f"{kills} kills, {writes} acknowledged writes, none lost. Killed during: {dict(during)}")


if __name__ == "__main__":
    run(Path(sys.argv[1]), int(sys.argv[2]))
