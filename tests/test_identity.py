"""Which store a checkout gets: remotes, moves, copies, adoption and the boot pass."""

import json
import shutil
import threading
from pathlib import Path

import pytest

from memfold_daemon.remotes import normalize
from memfold_sync.errors import InvalidInput, Refused
from rig import area_files, checkout, clone, converge, git, put

CASES = json.loads((Path(__file__).parent / "cases" / "remotes.json").read_text())
SHOP, OTHER = "git@github.com:acme/shop.git", "https://github.com/acme/other"


@pytest.mark.parametrize("spellings", CASES["same"])
def test_spellings_of_one_remote_agree(spellings):
    [normal] = set(map(normalize, spellings))
    assert normal
    assert "FAKE" not in normal


@pytest.mark.parametrize("pair", CASES["different"])
def test_different_remotes_stay_different(pair):
    first, second = map(normalize, pair)
    assert "" != first != second != ""


@pytest.mark.parametrize(
    "remote",
    ["/srv/git/app.git", "../app", "file:///srv/app", "C:\\src\\app", "http://localhost:3000/a/b", "git@127.0.0.1:a/b",
     "ssh://[::1]/a", "", "https://", "https://[bad/x", "https://host:port/x", "git@github.com:", "ext::ssh x",
     "https://user:12/34@host/x", "-oProxyCommand=x:y"],
)  # fmt: skip
def test_a_local_or_malformed_remote_is_no_remote(remote):
    assert normalize(remote) == ""


def test_a_remote_gives_one_store_on_every_machine_in_every_worktree_and_subfolder(a, b, tmp_path):
    repository = checkout(tmp_path / "shop", "https://user:hunter2@github.com/Acme/Shop")
    git(repository, "worktree", "add", str(tmp_path / "feature"))
    (repository / "src").mkdir()
    places = repository, repository / "src", tmp_path / "feature"
    assert len({b.resolve(checkout(tmp_path / "elsewhere", SHOP)), *map(a.resolve, places)}) == 1
    converge(a, b)
    [store] = b.stores().values()
    assert store.label == "shop"
    assert [root.remote for root in store.roots] == ["github.com/acme/shop"] * 2
    assert all(b"hunter2" not in file.read_bytes() for file in area_files(a))


def test_instead_of_is_expanded(a, tmp_path):
    repository = checkout(tmp_path / "short", "gh:acme/shop")
    git(repository, "config", "url.https://github.com/.insteadOf", "gh:")
    assert a.resolve(repository) == a.resolve(checkout(tmp_path / "long", SHOP))


@pytest.mark.skipif(not shutil.which("ssh"), reason="ssh is not installed")
def test_an_ssh_alias_is_its_host_only_if_the_ssh_config_says_so(a, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    real = a.resolve(checkout(tmp_path / "real", SHOP))
    assert a.resolve(checkout(tmp_path / "before", "git@github.com-work:acme/shop")) != real
    put(tmp_path / ".ssh/config", "Host github.com-work\n  HostName github.com\n")
    assert a.resolve(checkout(tmp_path / "after", "git@github.com-work:acme/shop")) == real


def test_without_a_remote_each_machine_and_checkout_has_its_own_store(a, b, tmp_path):
    repository = checkout(tmp_path / "shop", "/srv/git/shop.git")
    git(repository, "worktree", "add", str(tmp_path / "feature"))
    assert a.resolve(repository) == a.resolve(tmp_path / "feature")
    assert len({a.resolve(repository), b.resolve(repository), a.resolve(clone(repository, tmp_path / "clone"))}) == 3


def test_git_config_overrides_both(a, tmp_path):
    one, two, three = checkout(tmp_path / "1", SHOP), checkout(tmp_path / "2"), checkout(tmp_path / "3")
    for repository in one, two:
        git(repository, "config", "memfold.project", "our shop")
    store = a.resolve(one)
    git(three, "config", "memfold.project", store)
    assert a.resolve(two) == a.resolve(three) == store != a.resolve(checkout(tmp_path / "4", SHOP))


def test_folders_outside_git_have_stores_of_their_own(a, tmp_path):
    for name in "x", "y":
        (tmp_path / name).mkdir()
        a.remember(name, tmp_path / name)
    assert (a.texts(tmp_path / "x"), a.texts("global")) == (["x"], [])


def test_reading_never_creates_a_store_or_a_token(a, tmp_path):
    repository = checkout(tmp_path / "shop")
    assert a.facts(repository) == []
    with pytest.raises(InvalidInput):
        a.remember(" ", repository)
    assert (a.stores(), a.log()) == ({}, [])
    assert not (repository / ".git/memfold").exists()


def test_a_moved_checkout_keeps_its_facts(a, tmp_path):
    old = a.remember("fact", checkout(tmp_path / "shop")).store
    moved = (tmp_path / "shop").rename(tmp_path / "moved")
    assert a.texts(moved) == ["fact"]
    assert list(a.stores()) == [old]
    new = a.resolve(moved)
    assert a.stores()[new].merged_identities == [old]
    back = moved.rename(tmp_path / "shop")
    assert (a.resolve(back), a.texts(back), len(a.stores())) == (new, ["fact"], 1)


@pytest.mark.parametrize("trigger", ["resolve", "heal", "restart"])
def test_a_checkout_that_gains_a_remote_is_adopted(a, b, tmp_path, trigger):
    repository = checkout(tmp_path / "shop")
    old = a.remember("local", repository).store
    shared = b.remember("shared", clone(repository, tmp_path / "clone", SHOP)).store
    converge(a, b)
    git(repository, "remote", "add", "origin", SHOP)
    {"resolve": lambda: a.resolve(repository), "heal": a.heal, "restart": a.restart}[trigger]()
    assert a.stores()[shared].merged_identities == [old]
    assert a.texts(shared) == ["local", "shared"]
    assert not (a.stores_dir / old).exists()


def test_a_copy_is_not_a_move_even_after_the_original_is_deleted(a, tmp_path):
    original = checkout(tmp_path / "template")
    a.remember("of the template", original)
    copy = shutil.copytree(original, tmp_path / "copy")
    assert a.texts(copy) == []
    a.remember("of the copy", copy)
    shutil.rmtree(original)
    a.restart()
    assert a.texts(copy) == ["of the copy"]
    assert [proposal.judged_by for proposal in a.scan().proposals] == ["history"]


def test_a_path_reused_by_another_project_inherits_nothing(a, tmp_path):
    a.remember("old project", checkout(tmp_path / "app"))
    shutil.rmtree(tmp_path / "app")
    git(checkout(tmp_path / "app", commit=False), "commit", "--allow-empty", "-m", "Another")
    a.restart()
    a.remember("new project", tmp_path / "app")
    assert (a.texts(tmp_path / "app"), a.scan().proposals) == (["new project"], [])


def test_a_target_with_another_root_commit_is_proposed_not_adopted(a, tmp_path):
    repository = checkout(tmp_path / "scratch")
    a.remember("scratch", repository)
    shared = a.remember("shared", checkout(tmp_path / "shop", SHOP)).store
    git(repository, "remote", "add", "origin", SHOP)
    for _ in range(2):
        a.heal()
        assert (a.resolve(repository), a.texts(shared)) == (shared, ["shared"])
    [proposal] = a.scan().proposals
    assert (proposal.judged_by, proposal.confidence) == ("remote", "medium")


def test_a_changed_remote_is_proposed_not_adopted(a, tmp_path):
    repository = checkout(tmp_path / "shop", SHOP)
    old = a.remember("fact", repository).store
    git(repository, "remote", "set-url", "origin", OTHER)
    a.restart()
    new = a.resolve(repository)
    assert a.texts(new) == []
    [proposal] = a.scan().proposals
    assert (proposal.source, proposal.target, proposal.confidence, proposal.judged_by) == (
        old,
        new,
        "certain",
        "remote",
    )


def test_a_remote_changed_by_way_of_none_is_still_a_changed_remote(a, tmp_path):
    repository = checkout(tmp_path / "shop")
    for command in ["add", "origin", SHOP], ["remove", "origin"], ["add", "origin", OTHER]:
        a.remember("fact", repository)
        git(repository, "remote", *command)
    assert a.texts(a.resolve(repository)) == []


def test_a_boot_pass_after_a_merge_does_not_reverse_it(a, tmp_path):
    repository = checkout(tmp_path / "shop")
    source, target = a.resolve(repository), a.new_store("survivor")
    a.merge(source, target)
    a.restart()
    assert (a.heal().adopted, a.resolve(repository), list(a.stores())) == ([], target, [target])


def test_a_merged_away_checkout_s_new_remote_becomes_its_holder_s_alias(a, b, tmp_path):
    repository = checkout(tmp_path / "shop")
    source, target = a.resolve(repository), a.new_store("survivor")
    a.merge(source, target)
    git(repository, "remote", "add", "origin", SHOP)
    a.restart()
    converge(a, b)
    assert list(a.stores()) == [target]
    assert b.resolve(checkout(tmp_path / "clone", SHOP)) == target


def test_a_merged_away_checkout_never_drags_its_holder_into_another_store(a, tmp_path):
    repository = checkout(tmp_path / "shop")
    source, target = a.resolve(repository), a.new_store("survivor")
    a.merge(source, target)
    shared = a.resolve(clone(repository, tmp_path / "clone", SHOP))
    git(repository, "remote", "add", "origin", SHOP)
    assert (a.resolve(repository), a.stores().keys()) == (shared, {shared, target})


def test_an_undone_adoption_is_not_redone(a, tmp_path):
    repository = checkout(tmp_path / "shop")
    old = a.remember("fact", repository).store
    git(repository, "remote", "add", "origin", SHOP)
    [adoption] = a.heal().adopted
    a.undo(adoption.change)
    for command in ["remove", "origin"], ["add", "origin", SHOP]:
        a.restart()
        git(repository, "remote", *command)
        a.resolve(repository)
    assert (a.texts(old), a.texts(repository)) == (["fact"], [])


def test_a_checkout_finds_its_store_after_the_state_is_wiped(box, tmp_path):
    alone, repository = box("alone", area=False), checkout(tmp_path / "shop")
    alone.remember("fact", repository)
    alone.wipe_state()
    assert alone.texts(repository) == ["fact"]


def test_a_first_commit_made_later_becomes_evidence(a, tmp_path):
    repository = checkout(tmp_path / "shop", commit=False)
    store = a.resolve(repository)
    git(repository, "commit", "--allow-empty", "-m", "Start")
    a.remember("fact", repository)
    assert a.stores()[store].roots[0].root_commit == git(repository, "rev-parse", "HEAD")


def test_one_broken_checkout_is_reported_and_does_not_stop_the_boot_pass(a, tmp_path):
    broken, sound = checkout(tmp_path / "broken"), checkout(tmp_path / "sound")
    for repository in broken, sound:
        a.resolve(repository)
    put(broken / ".git/config", "[unclosed")
    git(sound, "remote", "add", "origin", SHOP)
    a.restart()
    assert (a.problems(), len(a.log("adopt"))) == (["boot_pass"], 1)


@pytest.mark.parametrize("attempt", range(8))
def test_a_merge_racing_adoption_leaves_one_store_with_every_fact(a, tmp_path, attempt):
    repository = checkout(tmp_path / "shop")
    source, target = a.remember("local", repository).store, a.new_store("other")
    git(repository, "remote", "add", "origin", SHOP)
    start = threading.Barrier(3)

    def merge():
        start.wait()
        threading.Event().wait(attempt * 0.003)
        try:
            a.merge(source, target)
        except Refused:  # Adoption came first, and the refusal names the survivor.
            a.merge(a.replica.view.stores.holder(source), target)

    racers = [merge, lambda: (start.wait(), a.remember("racing", repository)), lambda: (start.wait(), a.heal())]
    threads = [threading.Thread(target=racer) for racer in racers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (a.resolve(repository), list(a.stores())) == (target, [target])
    assert a.texts(target) == ["About other.", "local", "racing"]
