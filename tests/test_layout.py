"""The packages import in one direction only, and the command reference is complete."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from memfold_client.cli.main import memfold

ROOT = Path(__file__).parent.parent


def imports(folder):
    found = set()
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [("proto", "proto"), ("sync", "proto sync"), ("daemon", "proto sync daemon"), ("client", "proto client")],
)
def test_a_package_imports_only_those_below_it(folder, allowed):
    ours = {name.partition(".")[0].removeprefix("memfold_") for name in imports(folder) if name.startswith("memfold_")}
    assert ours <= set(allowed.split())


def test_the_sync_package_knows_no_grpc_and_the_fold_no_clock_disk_or_chance():
    assert not any(name.startswith(("grpc", "memfold_proto.api")) for name in imports("sync"))
    used = {name.partition(".")[0] for name in imports("sync/memfold_sync/fold")}
    assert used.isdisjoint({"os", "pathlib", "random", "secrets", "sqlite3", "time"})


def test_the_command_starts_without_any_heavy_library():
    code = "import sys; from memfold_client.cli import agents, facts, main, stores; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded).isdisjoint({"rich", "openai", "numpy", "yaml", "filelock", "mcp", "memfold_sync"})


def test_the_client_only_install_asks_for_the_same_versions():
    everything = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (ROOT / "client/requirements.txt").read_text().splitlines()
    assert {line for line in lines if not line.startswith("#")} < set(everything)


def test_the_reference_has_every_command_and_option():
    reference = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))

    def mentions(group, prefix):
        for name in group.list_commands(None):
            command = group.get_command(None, name)
            if command and not command.hidden:
                yield f"`{prefix}{name}"
                yield from (p.opts[0] for p in command.params if isinstance(p, click.Option) and not p.hidden)
            if isinstance(command, click.Group):
                yield from mentions(command, f"{name} ")

    assert [text for text in mentions(memfold, "") if text not in reference] == []
