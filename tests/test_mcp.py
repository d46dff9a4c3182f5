"""`memfold mcp`, driven over standard input and output by the SDK's own client."""

import re
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root

from memfold_client.mcp_server import MAX_ANSWER
from rig import MEMFOLD, NO_MODELS, checkout, clone, put

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def machine(daemon):
    made = daemon("a")
    put(made.home / "config.toml", NO_MODELS)
    return made


@pytest.fixture
def shop(tmp_path):
    return checkout(tmp_path / "가게 100%", "https://example.org/acme/shop.git")


@asynccontextmanager
async def agent(machine, cwd, roots=None, mode="auto"):
    async def list_roots(_context):
        return ListRootsResult(roots=[Root(uri=root.as_uri()) for root in roots])

    server = StdioServerParameters(command=MEMFOLD, args=["mcp"], cwd=cwd, env=machine.environment())
    async with Client(server, mode=mode, list_roots_callback=list_roots if roots else None) as client:
        yield client


async def call(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content
    return result.content[0].text


def texts(machine, store):
    with machine.client() as client:
        return [fact.text for fact in client.facts(store).facts]


async def test_an_agent_remembers_recalls_lists_and_journals_across_a_daemon_restart(machine, shop):
    async with agent(machine, shop) as client:
        tools = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
        assert tools == dict.fromkeys(["remember", "journal"], False) | dict.fromkeys(
            ["recall", "list", "preview_merges", "preview_consolidation"], True
        )
        assert await call(client, "recall", query="deploy") == "Nothing matches."
        assert "in shop" in await call(client, "remember", text="Deploy only from main.", key="deploy")
        await call(client, "remember", text="Never deploy on a Friday.", scope="global")
        machine.kill()
        await call(client, "journal", text="The deploy failed twice.")
        found = await call(client, "recall", query="deploy")
        assert [word for word in ("from main", "Friday", "failed twice") if word not in found] == []
        assert re.fullmatch(r"1 fact\.\n\[\w+\] Deploy only from main\.", await call(client, "list"))
        assert "The text is empty." in await call(client, "remember", text=" ", fails=True)
        await call(client, "remember", text='{"port": 80}')
    assert texts(machine, shop) == ["Deploy only from main.", '{"port": 80}']


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_clients_root_comes_before_the_working_directory(machine, shop, tmp_path, mode):
    blog = checkout(tmp_path / "blog")
    async with agent(machine, blog, [shop], mode) as client:
        await call(client, "remember", text="For the shop.")
    assert (texts(machine, shop), texts(machine, blog)) == (["For the shop."], [])


async def test_a_project_that_cannot_be_told_is_asked_for_and_never_guessed(machine, shop, tmp_path):
    blog = checkout(tmp_path / "blog")
    async with agent(machine, tmp_path, [shop, blog]) as client:
        assert str(blog) in await call(client, "remember", text="Whose?", fails=True)
        await call(client, "remember", text="Whose?", root=str(tmp_path), fails=True)
        await call(client, "remember", text="For the blog.", root=str(blog))
    async with agent(machine, blog, [shop, blog]) as client:
        assert "For the blog." in await call(client, "list")
    async with agent(machine, "/") as client:
        assert "project is unknown" in await call(client, "remember", text="Whose?", fails=True)
    assert (texts(machine, shop), texts(machine, blog)) == ([], ["For the blog."])


async def test_previews_tell_what_the_user_could_do_and_change_nothing(machine, shop, tmp_path):
    with machine.client() as direct:
        direct.remember("Old.", clone(shop, tmp_path / "shop"))
        for name in "ab":
            put(tmp_path / f"notes/{name}.md", "Deploy only from main.")
        direct.import_path(tmp_path / "notes", shop)
        before = direct.log()
        async with agent(machine, shop) as client:
            assert "memfold merge " in await call(client, "preview_merges")
            assert "(stays) Deploy only from main." in await call(client, "preview_consolidation")
        assert direct.log() == before


async def test_answers_are_bounded_and_a_long_list_comes_in_parts(machine, shop, tmp_path):
    for number in range(300):
        put(tmp_path / f"notes/{number}.md", f"Note {number} " + "about deploys " * 60)
    machine.run("import", tmp_path / "notes", cwd=shop)
    async with agent(machine, shop) as client:
        found = await call(client, "recall", query="deploys", limit=50)
        first = await call(client, "list")
        rest = await call(client, "list", offset=int(re.search(r"offset (\d+)", first)[1]))
    assert found.endswith("more did not fit.")
    assert max(len(found), len(first)) <= MAX_ANSWER
    assert sorted(map(int, re.findall(r"Note (\d+)", first + rest))) == list(range(300))
