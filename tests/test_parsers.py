"""The properties of fuzzing.py, on its seeds and on inputs that once broke them."""

import pytest

import fuzzing
from memfold_proto import changes_pb2 as pb


def versions_in_a_cycle():
    def version(own, replaced):
        fields = {"home": fuzzing.STORES[0], "path": "knowledge/x.md", "state": pb.LIVE, "homes": fuzzing.STORES[:1]}
        return pb.Operation(version=pb.Version(id=own * 32, replaces=[replaced * 32], **fields))

    change = pb.Change(id="0" * 26, machine="m", operations=[version("a", "a"), version("b", "a")])
    return pb.Batch(changes=[change]).SerializeToString()


FOUND = [
    (fuzzing.remote, b"ssh://\x01u@[::2]x"),
    (fuzzing.remote, b"\x1bu@example.org:shop"),
    (fuzzing.change_file, versions_in_a_cycle()),
]


@pytest.mark.parametrize(
    ("holds", "data"),
    [*((parser, seed) for parser, seeds in fuzzing.SEEDS.items() for seed in seeds), *FOUND],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_parser_keeps_its_promise(holds, data):
    holds(data)
