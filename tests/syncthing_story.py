"""Three daemons over three Syncthings. test_transports.py runs it, in a network namespace."""

import os
import sys
import time
from pathlib import Path

import syncthing
from rig import Daemon, eventually, put, tree


def texts(client, store):
    return sorted(fact.text for fact in client.facts(store).facts)


def play(root):
    machines = [Daemon(root / name) for name in "abc"]
    links = syncthing.network(root, [machine.area for machine in machines])
    for machine, link in zip(machines, links, strict=True):
        put(machine.home / "config.toml", link.memfold_settings())
    a, b, c = clients = [machine.client() for machine in machines]
    for machine, client in zip(machines, clients, strict=True):
        client.init(machine.area / "memfold")

    def agree():
        eventually(lambda: len({str(tree(machine.stores_dir)) for machine in machines}) == 1, seconds=90)

    x, y = (
        client.import_path(put(root / f"{name}.md", name), label=name).store for client, name in ((a, "x"), (b, "y"))
    )
    agree()
    started = time.monotonic()
    a.remember("crossing", x)
    eventually(lambda: "crossing" in texts(b, x))
    print(f"A fact crossed in {time.monotonic() - started:.1f} s")

    # A partition, with opposite merges and writes to both retired stores.
    links[2].cut()
    a.merge(x, y)
    c.merge(y, x)
    b.remember("from b", y)
    c.remember("from c", x)
    eventually(lambda: len(b.stores().stores) == 2)
    links[2].mend()
    agree()
    for client in clients:
        assert [store.name for store in client.stores().stores] == ["global", y]
        assert texts(client, y) == ["crossing", "from b", "from c", "x", "y"]

    # The link is cut while a large file is on its way, and its sender goes on writing.
    links[1].call("PATCH", "config/options", {"maxRecvKbps": 500})
    for number in range(40):
        put(root / "bulk" / f"{number}.md", os.urandom(50_000).hex())
    a.import_path(root / "bulk", y)
    eventually(lambda: list(machines[1].area.rglob(".syncthing.*")), seconds=60)
    links[1].cut()
    a.remember("after the cut", y)
    b.sync()
    assert len(texts(b, y)) == 5
    links[1].call("PATCH", "config/options", {"maxRecvKbps": 0})
    links[1].mend()
    agree()

    for client in clients:
        assert len(texts(client, y)) == 46
        assert list(client.sync().problems) == []
        client.stop()
    assert not [path for machine in machines for path in machine.area.rglob("*conflict*")]


if __name__ == "__main__":
    play(Path(sys.argv[1]))
