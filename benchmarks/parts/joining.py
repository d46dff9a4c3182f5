"""A new machine takes in a store over Syncthing, against Syncthing on the same facts as plain files.

Each side gets a new pair of Syncthings on loopback. The sender has scanned its files, and the clock starts when the
two connect. memfold's time runs on, after the last file has arrived, through the daemon's start, `init` and `sync`,
until the facts are files in the store's directory. Its facts were written one by one, as an agent writes them.
"""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import syncthing
from bench import Bench
from harness import folder_of, machine, run, seconds
from results import Beats, Row
from rig import eventually

_PATIENCE_SECONDS = 600


def over_syncthing(bench: Bench) -> Iterator[Row]:
    facts, root = bench.corpus.facts(bench.medium // 2), bench.folder()
    version = run(["syncthing", "--version"]).split()[1]
    with machine(root / "old", root / "area") as client:
        store = client.resolve(bench.folder()).store
        for text in facts:
            client.remember(text, store)
        client.sync()
    files = _count_files(root / "area")
    carrying, area = _carry(root / "area", bench.folder())
    started = time.perf_counter()
    with machine(root / "new", area) as client:
        client.sync()
        joining = time.perf_counter() - started
        assert _count_files(Path(client.resolve(store).directory)) >= len(facts)
    plain, _ = _carry(folder_of(root / "plain", facts), bench.folder())
    note = f"{carrying:.1f} s to carry {files:,} files, and {joining:.1f} s to join; Syncthing {version}"
    work = "A new machine takes in a store"
    yield Beats(work, f"{len(facts):,}", carrying + joining, "Syncthing", plain, 5, note=note)


def _carry(folder: Path, root: Path) -> tuple[float, Path]:
    """The seconds until a copy of the folder has arrived whole, and that copy."""
    pair = sender, receiver = [syncthing.Syncthing(root / f"home{n}", root / f"data{n}", n) for n in range(2)]
    files = _count_files(shutil.copytree(folder, sender.folder / folder.name))

    def has_all(side: syncthing.Syncthing) -> bool:
        try:
            return side.call("GET", "db/status?folder=area")["localFiles"] == files
        except OSError:
            return False

    running = []
    try:
        for side in pair:
            side.start(pair)
            running.append(side.process)
            eventually(lambda: has_all(sender), _PATIENCE_SECONDS)
        eventually(sender.count_connections, _PATIENCE_SECONDS)
        took = seconds(lambda: _wait_for_files(receiver.folder, files))
    finally:
        for process in running:
            process.terminate()
            process.wait()
    return took, receiver.folder / folder.name


def _wait_for_files(folder: Path, count: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (found := _count_files(folder)) < count:
        if time.monotonic() > deadline:
            raise TimeoutError(f"Only {found:,} of {count:,} files arrived.")
        # Counting takes time from Syncthing, so it is rare while much is left.
        time.sleep(0.02 if count - found < 200 else 0.5)


def _count_files(folder: Path) -> int:
    return sum(not name.startswith(".syncthing.") for _, _, names in os.walk(folder) for name in names)
