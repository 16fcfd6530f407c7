"""Tokens that rotate, and exec plugins."""

import base64
import json
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from kube_mock import BOTH_PROTOCOLS, Request, event, status, thing
from kube_probe import Plugin, rotate, service_account

from testbed import wait_for


def accept_only(server, *identities):
    def answer(request):
        if (request.user or request.token) in identities:
            request.reply()
        else:
            request.reply(401, status(401, "Unauthorized", "Unauthorized"))

    server.answer = answer


def tokens(server):
    return [request.token for request in server.seen]


def from_now(seconds):
    return (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_token_file_is_read_again_every_minute(launch, server, authority, tmp_path):
    env = service_account(tmp_path / "account", server.port, authority.cert, "one")
    usual, hurried = launch(env), launch(env, clock_speed=60)
    server.answer = Request.reply
    rotate(tmp_path / "account/token", " two\n")
    time.sleep(1.1)
    usual.call("GET", "/a")
    hurried.call("GET", "/a")
    (tmp_path / "account/token").unlink()
    time.sleep(1.1)
    hurried.call("GET", "/a")
    assert tokens(server) == ["one", "two", "two"]


def test_a_401_is_retried_only_with_a_new_token(connect, server, tmp_path):
    rotate(tmp_path / "token", "one")
    probe = connect({"token": "unused", "tokenFile": "token"})
    accept_only(server, "two")
    assert probe.call("POST", "/a", body="{}")["reason"] == "Unauthorized"
    rotate(tmp_path / "token", "two")
    assert probe.call("POST", "/a", body="{}")["status"] == 200
    assert tokens(server) == ["one", "one", "two"]
    assert server.seen[-1].body == b"{}"


def test_the_token_stands_in_for_an_unreadable_file(connect, server):
    accept_only(server, "spare")
    assert connect({"token": "spare", "tokenFile": "absent"}).call("GET", "/a")["status"] == 200


def test_a_refusal_that_quotes_the_token_is_not_repeated(connect, server):
    server.answer = lambda r: r.reply(400, f"bad header: {r.headers['Authorization']}".encode())
    assert connect({"token": "s3cr3t"}).call("GET", "/a")["problem"] == "the server answered 400"


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_plugin_runs_once_with_what_it_was_promised(
    connect, server, authority, tmp_path, version
):
    record = 'printf "%s\\n" "$KUBERNETES_EXEC_INFO" "$COLOUR" "$SHAPE" "$@" >seen'
    plugin = Plugin(tmp_path, record, version)
    plugin.give(token="fresh")
    user = plugin.user(
        command="./plugin",
        args=["two words", "$HOME; *"],
        env=[{"name": "COLOUR", "value": "red"}],
        provideClusterInfo=True,
    )
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    probe = connect(user, {"extensions": extensions}, env={"COLOUR": "blue", "SHAPE": "round"})
    accept_only(server, "fresh")
    probe.send("GET", "/a", times=50)
    for _ in range(50):
        probe.expect("REPLY", status=200)

    assert len(plugin.runs()) == 1
    info, *rest = (tmp_path / "seen").read_text().splitlines()
    assert rest == ["red", "round", "two words", "$HOME; *"]
    cluster = {
        "server": server.url,
        "certificate-authority-data": base64.b64encode(authority.cert.read_bytes()).decode(),
        "config": {"audience": "x"},
    }
    assert json.loads(info) == {
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": cluster},
    }


def test_a_plugin_runs_again_at_expiry(connect, server, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.give(token="one", expirationTimestamp=from_now(15))
    probe = connect(plugin.user(), clock_speed=20)
    server.answer = Request.reply
    probe.call("GET", "/a")
    plugin.give(token="two", expirationTimestamp=from_now(3600))
    time.sleep(0.8)
    probe.call("GET", "/a")
    probe.call("GET", "/a")
    assert (tokens(server), len(plugin.runs())) == (["one", "two", "two"], 2)


@BOTH_PROTOCOLS
def test_a_new_certificate_gets_new_connections(connect, server, authority, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.give_certificate(authority.client("one"))
    probe = connect(plugin.user(), clock_speed=10)
    for user in ("one", "two"):
        accept_only(server, user)
        probe.send("GET", "/a", times=40)
        for _ in range(40):
            probe.expect("REPLY", status=200)
        plugin.give_certificate(authority.client("two"))
    assert len(plugin.runs()) == 2


def test_a_useless_credential_is_tried_twice(connect, server, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.give(token="bad", expirationTimestamp=from_now(-60))
    accept_only(server)
    assert connect(plugin.user(), clock_speed=10).call("GET", "/a")["status"] == 401
    assert (tokens(server), len(plugin.runs())) == (["bad", "bad"], 2)


def test_a_slow_plugin_stalls_no_watch_and_no_exit(connect, server, tmp_path):
    plugin = Plugin(tmp_path, "if [ -e slow ]; then sleep 60 & echo $! >>runs; wait; fi")
    plugin.give(token="one")
    probe = connect(plugin.user(), clock_speed=2)
    probe.follow("/things")
    server.next_list().page()
    probe.expect_list()
    watch = server.next_watch("10")

    (tmp_path / "slow").touch()
    probe.send("GET", "/a")
    server.next().reply(401)
    wait_for(lambda: len(plugin.runs()) == 3, "the plugin and its child")
    descriptors = Path(f"/proc/{plugin.runs()[1]}/fd").iterdir()
    inherited = [str(fd.readlink()) for fd in descriptors if fd.name != "2"]
    assert not [name for name in inherited if name.startswith(("socket", "anon_inode"))]
    watch.stream(event("ADDED", thing("a")))
    probe.expect_event("PUT", "a")

    probe.close()
    wait_for(lambda: not any(map(is_running, plugin.runs())), "the plugin's end", timeout=5)


def test_a_plugin_that_hangs_is_killed(connect, tmp_path):
    plugin = Plugin(tmp_path, "exec sleep 60")
    reply = connect(plugin.user(), clock_speed=100).call("GET", "/a")
    assert reply["problem"] == f"exec plugin '{plugin.path}': it did not finish within 60 s"
    assert not any(map(is_running, plugin.runs()))


@pytest.mark.parametrize(
    ("script", "given", "complaint"),
    [
        ("exit 3", {}, "exited with status 3"),
        ("kill -TERM $$", {}, "killed by signal 15"),
        ("exec head -c 2000000 /dev/zero", {}, "printed more than 1 MiB"),
        ("exec echo s3cr3t", {}, "did not print an ExecCredential"),
        ("exec sed s/v1/v1beta1/ credential", {"token": "s3cr3t"}, "not of apiVersion"),
        ("", {}, "neither a token nor a certificate"),
        ("", {"clientKeyData": "s3cr3t"}, "must be given together"),
        ("", {"token": "s3cr3t\n"}, "has a newline"),
        ("", {"token": "s3cr3t", "expirationTimestamp": "soon"}, "not an RFC 3339 time"),
    ],
)
def test_a_failing_plugin_is_reported(connect, server, tmp_path, script, given, complaint):
    plugin = Plugin(tmp_path, script)
    plugin.give(**given)
    probe = connect(plugin.user())
    probe.follow("/things")
    problem = probe.expect("FAILED", status=0)["problem"]
    assert complaint in problem
    assert "s3cr3t" not in problem
    assert not server.seen


def test_a_missing_plugin_gives_its_hint_until_it_is_installed(connect, server, tmp_path):
    user = Plugin(tmp_path).user(command="plugin", installHint="ask your admin")
    (tmp_path / "bin").mkdir()
    probe = connect(user, env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}, clock_speed=10)
    assert "it is not installed: ask your admin" in probe.call("GET", "/a")["problem"]
    Plugin(tmp_path / "bin").give(token="fresh")
    accept_only(server, "fresh")
    assert probe.call("GET", "/a")["status"] == 200
