"""Calls from a thin client on another machine, over mutual TLS on loopback."""

import json
import shutil
import subprocess

import grpc
import pytest

from memfold_client import remotes
from memfold_client.client import Client
from memfold_client.errors import MemfoldError
from memfold_client.home import Home
from memfold_daemon.remote.gate import REMOTE_METHODS
from memfold_proto import api_pb2 as api
from memfold_proto.api_pb2_grpc import MemfoldStub
from rig import NO_MODELS, checkout, put

SHOP = "https://github.com/acme/shop"


@pytest.fixture
def desk(daemon):
    machine = daemon("desk")
    put(machine.home / "config.toml", NO_MODELS)
    assert machine.json("status")["listening"] == ""
    machine.run("remote", "listen", "127.0.0.1:0")
    return machine


@pytest.fixture
def laptop(daemon, desk):
    machine = daemon("laptop")
    credential = desk.run("remote", "grant", "laptop").stdout
    machine.run("remote", "add", "desk", stdin=f"\ufeff{credential[:200]}\r\n{credential[200:]}")
    return machine


def test_commands_work_as_they_do_locally_and_the_log_names_the_caller(desk, laptop, tmp_path):
    here, there = checkout(tmp_path / "here", SHOP), checkout(tmp_path / "there", "git@github.com:acme/shop.git")
    store = laptop.json("--remote", "desk", "remember", "Deploy from main.", cwd=here)["store"]
    assert desk.json("resolve", cwd=there)["store"] == store
    desk.run("import", put(tmp_path / "old/a.md", "Deploy from main."), "--label", "old")
    desk.run("daemon", "stop")
    desk.run("daemon", "start")

    def remotely(*command):
        return laptop.json(*command, cwd=here, MEMFOLD_REMOTE="desk")

    assert remotely("merge-scan")["scanned"] == 2
    assert remotely("merge", "old", "shop")["target"] == store
    assert remotely("consolidate", "--apply", "--yes")["clusters"][0]["outcome"] == "applied"
    assert len(remotely("recall", "deploy")["hits"]) == 1
    callers = {entry["kind"]: entry["caller"] for entry in desk.json("log")["entries"]}
    assert (callers["merge"], callers["remember"], callers["consolidate"], callers["import"]) == ("laptop",) * 3 + ("",)
    assert "--store" in laptop.run("--remote", "desk", "list", status=2).stderr
    assert not laptop.state.exists()


def test_a_remote_caller_cannot_purge_grant_or_name_a_path(desk, laptop, tmp_path):
    fact = desk.json("remember", "kept", "--store", "global")["id"]
    methods = api.DESCRIPTOR.services_by_name["Memfold"].methods
    closed = {method.name for method in methods if f"/memfold.v1.Memfold/{method.name}" not in REMOTE_METHODS}
    assert {"Purge", "Grant", "Revoke", "Listen", "Init", "Import", "Stop", "LinkClaude", "Brief"} <= closed
    with Client(laptop.home, remote="desk") as client:
        by_path = api.ResolveRequest(store=api.StoreRef(directory=str(tmp_path)))
        calls = [(m, getattr(api, m.input_type.name)()) for m in methods if m.name in closed]
        for method, request in [*calls, (next(m for m in methods if m.name == "Resolve"), by_path)]:
            with pytest.raises(grpc.RpcError) as refusal:  # noqa: PT012
                answer = getattr(client.stub, method.name)(request)
                list(answer)
            assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED
    assert "own machine" in laptop.run("--remote", "desk", "purge", fact, "--yes", status=2).stderr
    assert len(desk.json("stores")["stores"]) == 1


def test_revoking_takes_effect_at_once_and_a_new_grant_does_not_revive_the_old(desk, laptop):
    with Client(laptop.home, remote="desk") as client:
        client.status()
        desk.run("remote", "revoke", "laptop")
        desk.run("remote", "grant", "laptop")
        with pytest.raises(MemfoldError, match="revoked"):
            client.status()


def test_tcp_takes_nothing_but_this_daemon_s_credentials(daemon, desk, laptop):
    ours = remotes.load(Home.find(laptop.home), "desk")
    theirs = remotes.decode(daemon("other").run("remote", "grant", "laptop").stdout)
    options = [("grpc.ssl_target_name_override", "memfold")]
    for channel in (
        grpc.insecure_channel(ours.address),
        grpc.secure_channel(ours.address, grpc.ssl_channel_credentials(ours.authority.encode()), options),
        grpc.secure_channel(
            ours.address,
            grpc.ssl_channel_credentials(ours.authority.encode(), theirs.key.encode(), theirs.certificate.encode()),
            options,
        ),
    ):
        with channel, pytest.raises(grpc.RpcError) as refusal:
            MemfoldStub(channel).Status(api.StatusRequest(), timeout=10)
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_port_in_use_is_refused_and_listening_can_be_turned_off(daemon, desk, laptop):
    address = desk.json("status")["listening"]
    assert "in use" in daemon("other").run("remote", "listen", address, status=2).stderr
    desk.run("remote", "listen", "off")
    assert "did not answer" in laptop.run("--remote", "desk", "status", status=1).stderr


def test_a_retried_write_is_applied_once_even_across_a_restart(a):
    store = api.StoreRef(name="global")
    for name, message in ("Remember", api.RememberRequest), ("Journal", api.JournalRequest):
        request = message(store=store, text="once", request_id="same")
        first = a.call(name, request)
        a.restart()
        assert a.call(name, request) == first
    assert "".join(a.files("global").values()).count("once") == 2


def test_a_client_s_write_survives_the_daemon_s_death(daemon):
    one = daemon("one")
    with one.client() as client:
        client.remember("before", "global")
        one.kill()
        client.remember("after", "global")
        assert len(client.facts("global").facts) == 2


@pytest.mark.parametrize(("version", "advice"), [(0, "Upgrade this client"), (99, "daemon stop")])
def test_a_version_mismatch_says_which_side_to_upgrade(daemon, monkeypatch, version, advice):
    monkeypatch.setattr("memfold_client.client._OPTIONS", [("grpc.primary_user_agent", f"memfold-api/{version}")])
    with daemon("one").client() as client:
        with pytest.raises(MemfoldError, match=advice):
            client.status()
        assert client.stop().pid


def test_grpcurl_works_through_reflection(desk, laptop, needs):
    needs(shutil.which("grpcurl"), "grpcurl")
    folder, status = laptop.home / "remotes" / "desk", desk.json("status")
    tls = ["-cacert", folder / "authority.pem", "-cert", folder / "certificate.pem", "-key", folder / "key.pem"]
    for target in ["-plaintext", f"unix://{status['socket']}"], [*tls, "-authority", "memfold", status["listening"]]:
        done = subprocess.run(["grpcurl", *target, "memfold.v1.Memfold/Status"], capture_output=True, text=True)
        assert json.loads(done.stdout or "{}").get("pid") == status["pid"], done.stderr
