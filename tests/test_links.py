"""Which facts are linked as candidates: by key, topic, reversal and vector, in bounded number."""

import itertools
import random

import numpy as np
import pytest

from memfold_daemon.index.embedders import unit
from memfold_daemon.judging.links import MAX_CHOSEN, MIN_COSINE, Earlier, find_links
from memfold_daemon.judging.neighbours import neighbours
from memfold_daemon.judging.overlaps import overlaps
from memfold_daemon.judging.statements import Statement


def statements(*texts, **fields):
    return [Statement(f"{at:06}", text, time_ms=at, **fields) for at, text in enumerate(texts)]


def linked(*texts, vectors=None, **fields):
    return [(a, b) for a, b, _ in find_links(statements(*texts, **fields), vectors)]


def at_cosine(cosine):
    return np.array([[1, 0], [cosine, (1 - cosine**2) ** 0.5]], np.float32)


def listed(pairs):
    return list(zip(pairs.a.tolist(), pairs.b.tolist(), strict=True))


def clumps(count, size, spread):
    """Unit vectors in groups of `size`, shuffled."""
    chance = np.random.default_rng(0)
    centres = np.repeat(chance.normal(size=(count // size, 48)), size, axis=0)
    return unit(chance.permutation(centres + chance.normal(scale=spread, size=centres.shape)))


@pytest.mark.parametrize(
    "texts",
    [
        ("The staging port is 8080.", "The staging port is 9090."),
        ("Deploys need a green build.", "A green build is needed for deploying."),
        ("Le serveur écoute sur le port 3000.", "Le serveur e\u0301coute sur le port 4000."),
        ("日志保存三十天。", "日志保存七天。"),
        ("배포는 main 브랜치에서 한다.", "배포를 release 브랜치로 한다."),
        ("सर्वर पोर्ट 3000 है", "सर्वर पोर्ट 4000 है"),
        ("Tabs.", "tabs"),
    ],
)
def test_a_shared_topic_links_without_vectors(texts):
    assert find_links(statements(*texts), None) == [(0, 1, None)]


@pytest.mark.parametrize(
    "texts",
    [
        ("Open the port.", "Open the support report."),
        ("Ana owns billing.", "Ana reviews migrations."),
        ("Use tabs.", "Use pnpm."),
        ("It is in the box.", "It is in the way."),
        ("Staging port.", "The staging cluster has a port for metrics, three workers, a queue and its own database."),
        ("", "Indent with tabs."),
    ],
)
def test_part_of_a_word_one_common_word_or_a_small_part_of_one_side_links_nothing(texts):
    assert linked(*texts) == []


@pytest.mark.parametrize(
    "texts",
    [
        ("The user drinks a large cold cola every afternoon.", "The user quit cola."),
        ("Sessions are kept in Redis for a day.", "We no longer use Redis."),
        ("We use npm.", "We switched from npm to pnpm, because the old lock file kept breaking on Windows."),
        ("CI runs on Jenkins.", "# Notes\n\nLunch is at noon.\nCI no longer runs on\nthe Jenkins.\nAsk Ana for keys."),
        ("我们用缓存加速所有页面的加载。", "我们不再用缓存。"),
    ],
)
def test_a_reversal_links_to_what_it_reverses_although_their_vectors_are_far_apart(texts):
    assert linked(*texts, vectors=at_cosine(0)) == linked(*texts[::-1]) == [(0, 1)]


def test_a_reversal_finds_its_subject_among_many_facts_that_share_a_word():
    crowd = [f"The user likes thing{number}." for number in range(2000)]
    assert (2000, 2001) in linked(*crowd, "The user drinks a large cold cola every afternoon.", "The user quit cola.")


def test_a_switch_that_names_only_its_successor_links_to_what_is_fairly_near():
    assert linked("We use npm.", "We switched to pnpm.", vectors=at_cosine(0.52)) == [(0, 1)]
    assert linked("We use npm.", "We admire pnpm.", vectors=at_cosine(0.52)) == []


def test_near_vectors_link_whatever_their_words():
    [link] = find_links(statements("Be brief.", "Short answers, please."), at_cosine(MIN_COSINE + 0.01))
    assert link == (0, 1, pytest.approx(MIN_COSINE + 0.01))
    assert linked("Be brief.", "Short answers, please.", vectors=at_cosine(MIN_COSINE - 0.01)) == []


def test_a_key_links_each_fact_to_the_newest_that_could_replace_it():
    event = Statement("event", "Delta.", "events", "k", 9)
    assert find_links([*statements("Alpha.", "Beta.", "Gamma.", key="k"), event], None) == [(0, 2, None), (1, 2, None)]


@pytest.mark.parametrize("texts", [(), ("Alone.",), ("…", "?")])
def test_there_may_be_nothing_to_link(texts):
    assert linked(*texts, vectors=np.zeros((len(texts), 4), np.float32)) == []


@pytest.mark.parametrize("spread", [0, 0.01])
def test_a_crowd_of_near_identical_facts_is_linked_whole_in_bounded_number_and_alike_each_time(spread):
    texts, vectors = [f"The staging port is {number}." for number in range(4000)], clumps(4000, 4000, spread)
    links = linked(*texts, vectors=vectors)
    assert len(links) <= 2 * MAX_CHOSEN * len(texts)
    assert set(itertools.chain(*links)) == set(range(len(texts)))
    assert links == sorted(set(links)) == linked(*texts, vectors=vectors)


@pytest.mark.parametrize(("count", "share"), [(1000, 1), (8000, 0.99)])
@pytest.mark.parametrize(("threshold", "spread"), [(0.9, 0.25), (MIN_COSINE, 0.4)])
def test_neighbours_are_those_of_an_exact_scan(count, share, threshold, spread):
    vectors = clumps(count, 4, spread)
    cosines = np.triu(vectors @ vectors.T, 1)
    exact = set(map(tuple, np.argwhere(cosines >= threshold + 1e-5).tolist()))
    pairs = neighbours(vectors, threshold)
    assert len(exact & set(listed(pairs))) >= share * len(exact) > count
    assert pairs.score == pytest.approx(cosines[pairs.a, pairs.b], abs=1e-5)
    assert pairs.score.min() >= threshold


def test_the_limit_keeps_each_row_s_nearest():
    vectors = clumps(200, 100, 0.1)
    nearest = np.argsort(-(vectors @ vectors.T))[:, 1:3].tolist()
    expected = {(min(a, b), max(a, b)) for a, row in enumerate(nearest) for b in row}
    assert listed(neighbours(vectors, 0.5, limit=2)) == sorted(expected)


def test_overlaps_are_those_of_comparing_all_with_all():
    chance = random.Random(0)
    topics = [frozenset(chance.sample(range(40), chance.randint(0, 8))) for _ in range(300)]
    pairs = itertools.combinations(enumerate(topics), 2)
    expected = {frozenset((i, j)) for (i, x), (j, y) in pairs if len(x & y) >= max(2, len(x) / 2, len(y) / 2)}
    assert set(map(frozenset, listed(overlaps(topics)))) == expected != set()


@pytest.mark.parametrize("model_changes", [False, True])
def test_a_search_that_builds_on_the_last_finds_what_a_fresh_one_does(model_changes):
    everything, vectors = statements(*(f"fact{n}" for n in range(1200))), clumps(1200, 12, 0.5)
    earlier, before, after = Earlier(), slice(0, 1190), slice(10, 1200)
    find_links(everything[before], (clumps(1200, 6, 0.5) if model_changes else vectors)[before], earlier=earlier)
    fresh = find_links(everything[after], vectors[after])
    assert len(fresh) > 2000
    assert find_links(everything[after], vectors[after], earlier=earlier) == fresh
