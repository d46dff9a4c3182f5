"""Three machines do anything, while the sync tool delivers late, twice, in part and out of order."""

import itertools
import os
import random
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from ulid import ULID

from memfold_proto.changes_pb2 import REMOVED
from memfold_sync.errors import MemfoldError, NotFound
from memfold_sync.purges import Purges
from rig import Box, area_files, converge, copy_file, deliver, put, tree

MACHINES = st.integers(0, 2)
PICK = st.integers(0, 1000)
PATHS = st.sampled_from(
    [
        "knowledge/notes.md",
        "knowledge/Notes.md",
        "knowledge/MEMORY.md",
        "knowledge/deep/x.md",
        "knowledge/deep",
        "misc.txt",
    ]
)
TOKEN = re.compile(r"<\d+>")


def pick(options, number):
    options = sorted(options)
    return options[number % len(options)] if options else None


class SeededUlid:
    from_bytes = ULID.from_bytes

    def __str__(self):
        return str(ULID.from_bytes(os.urandom(16)))


class Machines(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(prefix="memfold-test-", dir=os.environ.get("HISTORY_DIR")))
        # Ids and times come from a seed too, so that a failing history can be replayed.
        chance, ticks = random.Random(0), itertools.count(1_800_000_000)
        self.patches = ExitStack()
        self.patches.enter_context(patch("memfold_sync.packing.TIERS", [(1 << 20, 4)]))
        self.patches.enter_context(patch("os.urandom", chance.randbytes))
        self.patches.enter_context(patch("secrets.token_hex", lambda size: chance.randbytes(size).hex()))
        # How many of these are needed depends on timing, so they must not draw on the seed.
        scratch = itertools.count()
        self.patches.enter_context(
            patch("memfold_sync.disk._temporary", lambda file: f"{os.path.dirname(file)}/.memfold-{next(scratch)}.tmp")
        )
        self.patches.enter_context(patch("memfold_sync.log.ULID", SeededUlid))
        self.boxes = [Box(self.root / name, clock=lambda: next(ticks)).without_models() for name in "abc"]
        self.tokens = (f"<{number}>" for number in itertools.count())
        # Every text written is a unique token. It is owed until someone who could see it removes it.
        self.owed = set()
        self.tokens_by_change = {}
        self.identities = set()
        self.written_in_superseded = set()
        self.purged = set()
        # By token: the documents that it was ever in, on any machine, even just before a purge blanked it.
        self.documents = defaultdict(set)
        blanked = Purges.blanked

        def watched(purges, change):
            for version in (operation.version for operation in change.operations):
                for token in TOKEN.findall(version.content.decode()):
                    self.documents[token].add((version.home, version.path))
            return blanked(purges, change)

        self.patches.enter_context(patch.object(Purges, "blanked", watched))

    def token(self):
        self.owed.add(token := next(self.tokens))
        return token

    def release(self, content):
        self.owed -= set(TOKEN.findall(content.decode()))

    def pick_store(self, box, number):
        return pick([*box.stores(), "global"], number)

    def pick_file(self, box, number):
        path = pick(tree(box.stores_dir), number)
        return box.stores_dir / path if path else None

    @initialize(skew=st.sampled_from([0, 3e7, -3e7]))
    def start(self, skew):
        self.boxes[1].skew = skew
        for box in self.boxes:
            files = {"knowledge/notes.md": "one\ntwo\nthree\n", "knowledge/MEMORY.md": f"# Memory\n- {self.token()}\n"}
            self.identities.add(box.new_store("shop", files))
        converge(*self.boxes)

    @rule(machine=MACHINES, store=PICK, journal=st.booleans())
    def write(self, machine, store, journal):
        box, token = self.boxes[machine], self.token()
        written = (box.journal if journal else box.remember)(token, self.pick_store(box, store))
        self.tokens_by_change[written.change] = token

    @rule(machine=MACHINES, store=PICK, path=PATHS, captured=st.booleans())
    def create_file(self, machine, store, path, captured):
        box = self.boxes[machine]
        file = box.file(self.pick_store(box, store), path)
        if not file.exists() and not file.parent.is_file():
            put(file, f"{self.token()}\n")
            if captured:
                box.sync()

    @rule(
        machine=MACHINES,
        file=PICK,
        line=PICK,
        how=st.sampled_from(["insert", "change", "drop"]),
        captured=st.booleans(),
    )
    def edit_by_hand(self, machine, file, line, how, captured):
        box = self.boxes[machine]
        if path := self.pick_file(box, file):
            lines = path.read_bytes().splitlines()
            at = line % (len(lines) + 1)
            end = at + (how != "insert")
            self.release(b"".join(lines[at:end]))
            lines[at:end] = [] if how == "drop" else [self.token().encode()]
            if "/superseded/" in str(path):
                self.written_in_superseded |= set(TOKEN.findall(b"".join(lines).decode()))
            path.write_bytes(b"".join(line + b"\n" for line in lines))
            if captured:
                box.sync()

    @rule(machine=MACHINES, file=PICK, captured=st.booleans())
    def delete(self, machine, file, captured):
        box = self.boxes[machine]
        if path := self.pick_file(box, file):
            self.release(path.read_bytes())
            path.unlink()
            if captured:
                box.sync()

    @rule(machine=MACHINES, store=PICK, fact=PICK)
    def forget(self, machine, store, fact):
        box = self.boxes[machine]
        box.sync()
        facts = {fact.id: fact for fact in box.facts(self.pick_store(box, store))}
        if fact_id := pick(facts, fact):
            self.release(box.file(facts[fact_id].store, facts[fact_id].path).read_bytes())
            box.forget(fact_id)

    @rule(machine=MACHINES, store=PICK, fact=PICK)
    def purge(self, machine, store, fact):
        box = self.boxes[machine]
        box.sync()
        store = self.pick_store(box, store)
        if fact_id := pick([fact.id.partition(".")[0] for fact in box.facts(store, invalidated=True)], fact):
            [change] = box.replica.log.changes_of(box.purge(fact_id).change)
            self.purged |= {(op.version.home, op.version.path, op.version.id) for op in change.operations}

    @rule(machine=MACHINES, source=PICK, into=PICK)
    def merge(self, machine, source, into):
        box = self.boxes[machine]
        source = pick(box.stores(), source)
        if target := pick(box.stores().keys() - {source}, into):
            try:
                box.merge(source, target)
            except NotFound:
                # A removed store shows only for its files, and the merge may take in the deletion of the last.
                assert not {source, target} <= box.stores().keys()

    @rule(machine=MACHINES, store=PICK, fact=PICK, into=PICK)
    def repeat_a_fact(self, machine, store, fact, into):
        box = self.boxes[machine]
        if text := pick([text for text in box.texts(self.pick_store(box, store)) if text], fact):
            box.remember(text, self.pick_store(box, into))

    @rule(machine=MACHINES, store=PICK)
    def consolidate(self, machine, store):
        box = self.boxes[machine]
        assert not box.consolidate(self.pick_store(box, store), apply=True).failed

    @rule(machine=MACHINES, store=PICK)
    def remove_store(self, machine, store):
        box = self.boxes[machine]
        box.sync()
        if name := pick(box.stores(), store):
            self.release(b"".join(tree(box.stores_dir / name).values()))
            box.remove(name)

    @rule(machine=MACHINES, entry=PICK, merges_only=st.booleans())
    def undo(self, machine, entry, merges_only):
        box = self.boxes[machine]
        kinds = (
            ["merge"] if merges_only else ["merge", "delete", "forget", "remove", "remember", "journal", "consolidate"]
        )
        entries = [entry.change for entry in box.log() if entry.kind in kinds and entry.state == "applied"]
        if change := pick(entries, entry):
            try:
                box.undo(change)
            except MemfoldError:
                return
            self.owed.discard(self.tokens_by_change.get(change))

    @rule(machine=MACHINES, crash=st.booleans())
    def restart(self, machine, crash):
        box = self.boxes[machine]
        if crash:
            box.crash()
        box.restart()

    @rule(sender=MACHINES, receiver=MACHINES)
    def deliver_all(self, sender, receiver):
        deliver(self.boxes[sender], self.boxes[receiver])

    @rule(sender=MACHINES, step=st.integers(1, 2), file=PICK, how=st.sampled_from(["whole", "partial", "copy"]))
    def deliver_one(self, sender, step, file, how):
        source, target = self.boxes[sender], self.boxes[(sender + step) % 3]
        source.replica.publish()
        path = area_files(source)[-1 - file % min(4, len(area_files(source)))]
        there = target.area / path.relative_to(source.area)
        if how == "copy":
            put(there.with_name(f"{path.stem[:26]}.sync-conflict-{file}.mfc"), path.read_bytes())
        elif how == "partial" and not there.exists():
            put(there, path.read_bytes()[: file % path.stat().st_size])
            target.replica.receive()
            there.unlink()
        else:
            copy_file(path, source, target)
        target.replica.receive()
        target.replica.catch_up()

    @rule(sender=MACHINES, step=st.integers(1, 2))
    def deliver_deletions_first(self, sender, step):
        source, target = self.boxes[sender], self.boxes[(sender + step) % 3]
        for file in (target.area / "changes" / source.replica.log.machine).glob("*.mfc"):
            if not (source.area / file.relative_to(target.area)).exists():
                file.unlink()
        target.replica.receive()

    @invariant()
    def no_identity_has_two_holders(self):
        for box in self.boxes:
            held = [i for store in box.stores().values() for i in (store.name, *store.merged_identities)]
            assert len(held) == len(set(held))

    def teardown(self):
        try:
            if self.identities:
                self.check_after_full_delivery()
        finally:
            for box in self.boxes:
                box.stop()
            self.patches.close()
            shutil.rmtree(self.root)

    def check_after_full_delivery(self):
        converge(*self.boxes)
        first = self.boxes[0]
        shown = b"".join(tree(first.stores_dir).values()).decode()
        purged = {(home, path) for home, path, _ in self.purged}
        self.owed -= {token for token, documents in self.documents.items() if documents & purged}
        assert self.owed <= set(TOKEN.findall(shown))
        for home, path, purge in self.purged:
            versions = first.replica.view.document(home, path).versions.values()
            assert all(version.state == REMOVED or purge in version.after_purges for version in versions)
        # Consolidating hides a text only behind a live copy of it.
        live = b"".join(content for path, content in tree(first.stores_dir).items() if "/superseded/" not in path)
        assert self.owed <= set(TOKEN.findall(live.decode())) | self.written_in_superseded
        assert {path.name for path in first.stores_dir.iterdir()} == {*first.stores(), "global"}
        for box in self.boxes:
            assert set(box.problems()) <= {"conflict", "contested_merge", "restored"}
            assert [box.replica.view.stores.holder(i) for i in sorted(self.identities)] == [
                first.replica.view.stores.holder(i) for i in sorted(self.identities)
            ]
        # A machine that gets everything at once shows the same as those that got it bit by bit.
        self.boxes.append(Box(self.root / "new"))
        deliver(first, self.boxes[-1])
        assert tree(self.boxes[-1].stores_dir, derived=True) == tree(first.stores_dir, derived=True)
        assert first.sync().published == 0


TestMachines = Machines.TestCase
TestMachines.settings = settings(
    max_examples=int(os.environ.get("HISTORIES", 40)),
    stateful_step_count=40,
    derandomize="HISTORIES" not in os.environ,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
