"""The index and recall: by keyword alone, with an endpoint's vectors, and with the real model."""

import hashlib
import shutil
import threading

import numpy as np
import pytest

from memfold_daemon import models
from memfold_daemon.index import passages, products, vector_table
from memfold_daemon.settings import EmbedderSettings
from rig import converge, eventually, put

HASH = "9fceb02d0ae598e95dc970b74767f19372d61af8"
FACTS = [
    f"The regression came in with commit {HASH}.",
    "Set RETRY_LIMIT in config/app.toml.",
    "Set RETRY_DELAY in config/worker.toml.",
    "Call fetchUserProfile before rendering.",
    "前端使用 React，后端使用数据库连接池。",
    "デプロイは金曜日に行わない。",
    "배포는 main 브랜치에서만 한다.",
    "Le serveur écoute sur le port 3000.",
    "The team is deploying from the release branch.",
    "The engine is written in C++.",
]
QUERIES = [
    (HASH, 0), (HASH[:7], 0), (HASH[:12], 0), ("RETRY_LIMIT", 1), ("config/worker.toml", 2), ("user profile", 3),
    ("数据库", 4), ("金曜日", 5), ("브랜치", 6), ("배포", 6), ("ECOUTE", 7), ("deploys", 8), ("c++", 9),
]  # fmt: skip


def top(box, query, store, **options):
    return [hit.text for hit in box.recall(query, store, **options)]


@pytest.fixture
def plain(a):
    return a.without_models()


@pytest.fixture
def embedded(a, chat):
    """An endpoint for which texts with the same first word mean the same. Returns the texts that it was sent."""
    sent = []

    def answer(request):
        sent.extend(request["input"])
        vectors = [
            [byte - 128 for byte in hashlib.sha512(text.split()[0].encode()).digest()] for text in request["input"]
        ]
        return 200, {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]}

    chat.answer = answer
    a.configure(f'[embedder]\nbase_url = "{chat.url}"\nmodel = "one"')
    return sent


@pytest.fixture
def real_model(needs):
    try:
        return models.fetch(EmbedderSettings().model, "onnx/model_quantized.onnx")
    except models.ModelUnavailable:
        return needs(False, "the embedding model")


@pytest.mark.parametrize("with_model", [False, True])
def test_identifiers_hashes_and_any_script_are_found(a, request, with_model):
    request.getfixturevalue("real_model" if with_model else "plain")
    for text in FACTS:
        a.remember(text, "global")
    assert [(query, FACTS.index(top(a, query, "global")[0])) for query, _ in QUERIES] == QUERIES


def test_the_model_finds_what_shares_no_word_with_the_query(a, real_model):
    for text in "Customers are billed through Stripe.", "Indent with tabs.", "Our cat is called Miso.":
        a.remember(text, "global")
    assert top(a, "payment provider", "global")[0] == "Customers are billed through Stripe."
    assert a.machine.status().embedder == EmbedderSettings().model


def test_the_model_runtime_s_telemetry_is_off(daemon, real_model, tmp_path):
    (user := tmp_path / "user").mkdir()
    one = daemon("one")
    one.run("remember", "The cat sleeps.", "--store", "global", HOME=str(user))
    assert one.json("recall", "feline", "--store", "global")["hits"]
    one.stop()
    assert list(user.rglob("*onnxruntime*")) == []


def test_a_model_can_be_a_folder(a, real_model, tmp_path):
    put(tmp_path / "model/model.onnx", real_model.read_bytes())
    shutil.copy(models.fetch(EmbedderSettings().model, "tokenizer.json"), tmp_path / "model")
    a.configure(f'[embedder]\nmodel = "{tmp_path}/model"')
    a.remember("Our cat is called Miso.", "global")
    assert (top(a, "pet", "global"), a.problems()) == (["Our cat is called Miso."], [])


@pytest.mark.parametrize(
    "query", ['"', "'; DROP TABLE files; --", "a AND (b OR", "*", "\\", "%s {0}", "[SEP]", "🙂", " "]
)
def test_any_query_is_just_text(plain, query):
    plain.remember(f"odd {query} text", "global")
    assert top(plain, f"odd {query}", "global") == [f"odd {query} text"]
    assert len(top(plain, query, "global")) <= 1


def test_recall_covers_the_project_and_global_and_no_other_project(plain, tmp_path):
    for name in "shop", "blog":
        plain.new_store(name, {"x.md": f"port of the {name}"})
    plain.remember("port of everything", "global")
    assert sorted(top(plain, "port", "shop")) == ["port of everything", "port of the shop"]
    assert top(plain, "port", tmp_path) == ["port of everything"]
    assert len(plain.stores()) == 2


def test_recall_follows_writes_edits_arrivals_merges_and_undos(plain, b):
    source, target = plain.new_store("s", {"x.md": "zebra one"}), plain.new_store("t")
    assert top(plain, "zebra", target) == []
    written = plain.remember("zebra two", target)
    assert top(plain, "zebra", target) == ["zebra two"]
    converge(plain, b)
    b.edit(target, written.path, "zebra three")
    converge(plain, b)
    change = plain.merge(source, target).change
    assert sorted(top(plain, "zebra", target)) == ["zebra one", "zebra three"]
    plain.undo(change)
    plain.forget(written.id)
    assert top(plain, "zebra", target) == []
    assert [hit.live for hit in plain.recall("zebra", target, include_invalidated=True)] == [False]


@pytest.mark.parametrize("synced", [False, True])
def test_a_survivor_s_index_takes_over_the_source_s(plain, synced):
    source = plain.new_store("s", {"x.md": "zebra one", "same.md": "zebra both", "y.md": "zebra gone", "z.md": "yak"})
    target = plain.new_store("t", {"x.md": "zebra two", "same.md": "zebra both"})
    assert (len(top(plain, "zebra", source)), len(top(plain, "zebra", target))) == (3, 2)
    plain.edit(source, "knowledge/z.md", "zebra late")
    plain.forget(plain.fact(source, "knowledge/y.md").id)
    plain.merge(source, target)
    if synced:
        plain.sync()
    assert sorted(top(plain, "zebra", target)) == ["zebra both", "zebra late", "zebra one", "zebra two"]
    assert top(plain, "yak", target) == []


def test_a_long_document_is_found_by_passage_and_a_journal_by_entry(plain):
    sections = [f"## Part {number}\n\n" + "Filler words go here. " * 30 for number in range(200)]
    sections[150] += "The needle is here."
    plain.edit("global", "knowledge/long.md", "\n\n".join(sections))
    for text in "needle in the morning", "nothing", "needle at night":
        plain.journal(text, "global")
    found = top(plain, "needle", "global")
    assert sorted(found) == [sections[150], "needle at night", "needle in the morning"]
    assert len(top(plain, "filler", "global")) == 1


@pytest.mark.parametrize("text", ["word " * 3000, "字" * 3000, "line\n" * 3000, "# a\n" + "x" * 2500 + "\n\nend"])
def test_passages_are_bounded_and_lose_nothing(text):
    found = [passage.text for passage in passages.split("knowledge/x.md", text.encode())]
    assert max(len(piece.encode()) for piece in found) <= passages.MAX_BYTES
    assert "".join("".join(found).split()) == "".join(text.split())


def test_without_a_model_recall_works_by_keyword_and_status_says_why(a, tmp_path):
    a.configure(f'[embedder]\nmodel = "{tmp_path}/nowhere"')
    a.remember("zebra", "global")
    assert top(a, "zebra", "global") == ["zebra"]
    status = a.machine.status()
    assert (status.embedder, status.problems[0].kind) == ("keyword", "no_embedder")
    assert "nowhere" in status.problems[0].message


def test_an_endpoint_that_goes_down_costs_the_vectors_only(a, chat, embedded):
    a.remember("alpha zebra", "global")
    assert top(a, "alpha", "global") == ["alpha zebra"]
    chat.answer = lambda request: (500, {})
    a.remember("beta zebra", "global")
    assert (len(top(a, "zebra", "global")), a.problems()) == (2, ["no_embedder"])


def test_a_merge_an_undo_or_a_restart_embeds_nothing_again(a, embedded):
    source, target = a.new_store("s", {"x.md": "alpha one"}), a.new_store("t", {"x.md": "beta two"})
    for store in source, target:
        a.recall("query", store)
    change = a.merge(source, target).change
    assert top(a, "alpha", target)[0] == "alpha one"
    a.undo(change)
    a.restart()
    assert a.recall("alpha", source)[0].score > 0.99
    assert sorted(text for text in embedded if " " in text) == ["alpha one", "beta two"]


def test_a_small_store_does_not_wait_for_the_table_and_is_not_saved_twice(a, real_model, monkeypatch):
    a.remember("Our cat is called Miso.", "global")
    a.recall("pet", "global")
    a.restart()
    read, recalled = vector_table.read, threading.Event()
    monkeypatch.setattr(vector_table, "read", lambda *table: recalled.wait(30) and read(*table))
    a.remember("Indent with tabs.", "global")
    assert top(a, "pet", "global")[0] == "Our cat is called Miso."
    recalled.set()
    [name] = vector_table.names(a.state / "index")
    assert eventually(lambda: len(read(a.state / "index", name)[0]) == 2)


@pytest.mark.parametrize("rows", [[], [7, 7, 0, 49_999], [*range(300), *range(900, 1500)], range(49_999, -1, -1)])
def test_products_are_right_for_scattered_rows_runs_and_enough_to_share_out(rows):
    matrix, rows = np.random.default_rng(0).standard_normal((50_000, 8), np.float32), np.array(rows, np.int32)
    assert np.allclose(products.start(matrix, rows, matrix[0])(), matrix[rows] @ matrix[0], atol=1e-5)


def test_vectors_outlast_the_growth_of_the_index_and_the_dropping_of_dead_rows(a, embedded):
    a.remember("alpha one", "global")
    assert a.recall("alpha", "global")[0].score > 0.99
    for number in range(600):
        put(a.file("global", f"knowledge/{number}.md"), f"word{number} text")
    a.sync()
    assert a.recall("word7", "global")[0].score > 0.99
    for number in range(600):
        a.file("global", f"knowledge/{number}.md").unlink()
    a.sync()
    assert top(a, "word7", "global") == ["alpha one"]
    a.undo(a.log()[0].change)
    assert [a.recall(query, "global")[0].score > 0.99 for query in ("alpha", "word7")] == [True, True]
    assert embedded.count("word7 text") == 1


@pytest.mark.parametrize("mishap", ["missing", "damaged", "another model"])
def test_the_index_is_rebuilt_by_itself(a, embedded, mishap):
    a.remember("alpha one", "global")
    a.recall("alpha", "global")
    a.stop()
    if mishap == "missing":
        shutil.rmtree(a.state / "index")
    elif mishap == "damaged":
        [data] = (a.state / "index").rglob("data/*.lance")
        put(data, b"x" * data.stat().st_size)
    else:
        put(a.root / "config.toml", (a.root / "config.toml").read_text().replace('"one"', '"two"'))
    a.start()
    assert a.recall("alpha", "global")[0].score > 0.99
    assert (embedded.count("alpha one"), a.problems()) == (2, [])
    assert eventually(lambda: len(list((a.state / "index").glob("*.lance"))) == 1)
