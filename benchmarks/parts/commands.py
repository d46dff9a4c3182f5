"""Every command, from the shell, on a machine with two stores of each size.

A command that changes nothing gets the median of three calls, and the others are called once, each after the
daemon has gone quiet. `mcp` starts, and ends at the end of its input. `consolidate` has a part of its own, and
`daemon run` is what `daemon start` starts.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import processes
from bench import Bench
from harness import command, folder_of, machine, medians, seconds
from memfold_client.client import Client
from page import review_page
from parts.cold import hook
from results import Row, Within

_ROUNDS = 3
# Only loopback is up, and no other program has a port there.
_ADDRESS = "127.0.0.1:7411"


def every_command(bench: Bench) -> Iterator[Row]:
    small, large = (_Tour(bench, size).play() for size in (bench.small, bench.medium))
    for name in small:
        yield Within(name, f"{bench.medium:,}", large[name], f"memfold at {bench.small:,}", small[name], None)
    with machine(home := bench.folder()):
        demo, status = (seconds(command(home, name)) for name in ("demo", "status"))
    yield Within("`demo`", "", demo, "`status`", status, None)


class _Tour:
    def __init__(self, bench: Bench, size: int) -> None:
        self._bench, self._size, self._root = bench, size, bench.folder()
        self._home, self._project = self._root / "home", bench.folder()
        # So that `service install` writes into the scratch folder.
        self._command = partial(command, self._home, cwd=self._project, env={"XDG_CONFIG_HOME": str(self._root)})
        self._times: dict[str, float] = {}
        self._pid = 0

    def play(self) -> dict[str, float]:
        with machine(self._home, self._root / "area") as client:
            self._pid = client.status().pid
            self._facts()
            self._stores(client)
            self._agents()
            self._machine()
        with machine(new := self._root / "new"):
            self._times["`init` of a new machine"] = seconds(command(new, "init", "--sync-dir", self._root / "area"))
        return self._times

    def _once(self, words: str, *arguments: object, what: str = "") -> str:
        processes.wait_until_quiet(self._pid, 0.1)
        printed: list[str] = []
        took = seconds(lambda: printed.append(self._command(*words.split(), *arguments)()))
        self._times[f"`{words}` {what}".strip()] = took
        return printed[0]

    def _often(self, words: str, *arguments: object) -> None:
        processes.wait_until_quiet(self._pid, 0.1)
        self._times |= medians({f"`{words}`": self._command(*words.split(), *arguments)}, _ROUNDS)

    def _facts(self) -> None:
        corpus = self._bench.corpus
        notes = folder_of(self._root / "notes", corpus.facts(self._size))
        self._often("import --dry-run", notes)
        self._once("import", notes)
        self._once("import", notes, what="again")
        self._once("recall", *corpus.queries(1, self._size), what="for the first time")
        self._once("recall", *corpus.queries(1, self._size))
        a, b, c, d = (json.loads(self._once("remember --json", text))["id"] for text in corpus.new_facts(4))
        self._once("journal", *corpus.new_facts(1))
        for words in "list", "list --json", "resolve", "log", "settled":
            self._often(words)
        for words in "show", "history":
            self._often(words, a)
        self._once("settle", "--keep", a, "--keep", b)
        self._once("settled --reset")
        self._once("forget", c)
        self._once("purge --yes", d)
        self._once("export", self._root / "exported")
        self._once("export --format jsonl", self._root / "exported.jsonl")

    def _stores(self, client: Client) -> None:
        facts = self._bench.corpus.facts(self._size, self._size)
        client.import_path(folder_of(self._root / "more", facts), label="second")
        self._once("stores label", "first")
        for words in "stores", "stores heal", "merge-scan":
            self._often(words)
        self._often("merge --dry-run", "second", "first")
        merged = json.loads(self._once("merge --json", "second", "first"))
        self._once("undo", merged["change"], what="of the merge")
        self._once("stores remove", "second")

    def _agents(self) -> None:
        config = self._bench.folder()
        self._once("link claude", "--yes", "--config-dir", config)
        # The first may give up on a large store, whose folder is then filled in the background.
        self._times["`hook` for the first time"] = seconds(hook(self._home, self._project, config, must_answer=False))
        processes.wait_until_quiet(self._pid)
        self._times |= medians({"`hook`": hook(self._home, self._project, config)}, _ROUNDS)
        self._once("unlink claude", "--config-dir", config)
        self._often("mcp")
        with ExitStack() as stack:
            self._times["`ui`, until it answers"] = seconds(lambda: stack.enter_context(review_page(self._home)))

    def _machine(self) -> None:
        for words in "status", "sync", "sync --repair", "completion bash", "service install":
            self._often(words)
        self._once("doctor")
        self._once("remote listen", _ADDRESS)
        (credential := self._root / "credential").write_text(self._once("remote grant", "laptop"))
        self._once("remote add", "desk", credential)
        self._often("--remote desk status")
        self._often("remote list")
        self._once("remote revoke", "laptop")
        self._once("remote remove", "desk")
        self._once("daemon stop")
        self._once("daemon start")
