"""Recall over MCP, beside basic-memory.

One client, the MCP SDK's, calls both servers over standard input and output, and asks for ten hits. basic-memory
gets the same Markdown files, indexes them with `reindex`, and answers `search_notes` with its hybrid search.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

import environments
import processes
from bench import CALLS, Bench
from harness import MEMFOLD, Timer, folder_of, run, seconds, warm_medians
from parts.serving import PRECISION
from results import Beats, Row


def recall(bench: Bench) -> Iterator[Row]:
    size, ours, home = f"{bench.small:,}", bench.memfold(bench.small), bench.folder()
    facts = bench.corpus.facts(bench.small)
    program, variables = str(environments.program("basic-memory", "basic-memory")), environments.variables(home)
    variables["BASIC_MEMORY_HOME"] = str(folder_of(home / "notes", facts))
    indexing = seconds(lambda: run([program, "reindex"], variables))
    if facts[0] not in run([program, "tool", "search-notes", "--vector", facts[0].upper()], variables):
        raise RuntimeError("basic-memory has indexed the facts, but does not find them by vector.")
    note = f"includes basic-memory's start; {PRECISION}"
    yield Beats(
        "Import, until searchable by vector", size, ours.import_seconds, "basic-memory", indexing, None, note=note
    )

    our_server = StdioServerParameters(
        command=MEMFOLD, args=["mcp"], cwd=ours.project, env={**os.environ, "MEMFOLD_HOME": str(ours.home)}
    )
    their_server = StdioServerParameters(command=program, args=["mcp"], cwd=home, env=variables)
    with (
        _tool(our_server, home / "memfold.log", facts[0], "recall", limit=10) as our_tool,
        _tool(their_server, home / "peer.log", facts[0], "search_notes", page_size=10, search_type="hybrid") as theirs,
    ):
        # basic-memory looks through its files again when its server starts.
        processes.wait_until_quiet(os.getpid(), 2)
        times = warm_medians({"ours": our_tool, "theirs": theirs}, bench.corpus.queries(CALLS // 2, bench.small))
    yield Beats("Recall over MCP, p50", size, times["ours"], "basic-memory", times["theirs"], 5, note=PRECISION)


@contextmanager
def _tool(server: StdioServerParameters, log: Path, known: str, name: str, **arguments: object) -> Iterator[Timer]:
    """A timer for a search tool, which must first find a fact that is `known`."""
    with (
        log.open("w") as errors,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server, errors))) as client,
    ):

        async def search(query: str) -> tuple[float, str]:
            started = time.perf_counter()
            result = await client.call_tool(name, {"query": query, **arguments})
            took = time.perf_counter() - started
            if result.is_error:
                raise RuntimeError(f"{name} failed: {result.content}")
            return took, str(result.content)

        def timed(queries: Sequence[str]) -> list[float]:
            return [portal.call(search, query)[0] for query in queries]

        if known not in (answer := portal.call(search, known.upper())[1]):
            raise RuntimeError(f"{name} does not find {known!r}: {answer[:2000]}")
        yield timed
