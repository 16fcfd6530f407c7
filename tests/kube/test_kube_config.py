"""Finding the server, trusting it, and saying what is wrong with a kubeconfig."""

import base64
import subprocess

import pytest
from kube_mock import BOTH_PROTOCOLS, Proxy, Request, Server
from kube_probe import kubeconfig, service_account, write_json

from testbed.pki import Authority, KeyPair

SECRET = "s3cr3t"
V1 = "client.authentication.k8s.io/v1"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


PEM = encoded(f"-----BEGIN X-----\n{SECRET}\n")


def knock(probe, server):
    """The request that the server sees, when the client makes one."""
    server.answer = Request.reply
    reply = probe.call("GET", "/version")
    assert reply["status"] == 200, reply
    assert server.seen[-1].protocol == server.protocol
    return server.seen[-1]


def test_order_of_precedence(launch, server, authority, tmp_path):
    def config(path, token):
        cluster = {"server": server.url, "certificate-authority": authority.cert}
        return write_json(tmp_path / path, kubeconfig(cluster, {"token": token}))

    def token(env, **options):
        return knock(launch(env, **options), server).token

    config(".kube/config", "home")
    pod = service_account(tmp_path / "account", server.port, authority.cert, "pod")
    listed = pod | {"KUBECONFIG": config("listed", "listed")}
    assert token(listed, kubeconfig=config("named", "named")) == "named"
    assert token(listed) == "listed"
    assert token(pod) == "pod"
    assert token({}) == "home"
    assert token(pod, context="test") == "home"
    (tmp_path / "account/token").unlink()
    assert token(pod) == "home"


def test_the_first_file_to_define_a_name_wins_whole(launch, server, authority, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "a").mkdir()
    (tmp_path / "a/token").write_text("first\n")
    (tmp_path / "a/config").write_text(
        "current-context: test\nusers:\n- name: test\n  user:\n    tokenFile: token\n"
    )
    second = kubeconfig(
        {"server": server.url, "certificate-authority": "pki/ca.crt"},
        {"token": "second", "as": "someone"},
    )
    second["users"].append({"name": "other", "user": {"token": "other"}})
    second["contexts"].append({"name": "other", "context": {"cluster": "test", "user": "other"}})
    write_json(tmp_path / "b/config", second | {"current-context": "other"})
    (tmp_path / "b/pki").mkdir()
    (tmp_path / "b/pki/ca.crt").write_text(authority.cert.read_text())

    env = {"KUBECONFIG": "missing::empty:a/config:b/config"}
    request = knock(launch(env), server)
    assert (request.token, request.headers["Impersonate-User"]) == ("first", None)
    assert knock(launch(env, context="other"), server).token == "other"


def test_in_cluster_identity(launch, authority, tmp_path):
    env = service_account(tmp_path / "account", 6443, authority.cert, "pod")
    greeting = launch(env | {"KUBERNETES_SERVICE_HOST": "::1"}).greeting
    assert (greeting["text"], greeting["namespace"]) == ("https://[::1]:6443", "allot-system")
    (tmp_path / "account/token").unlink()
    assert "account/token: No such file" in launch(env).greeting["text"]


def test_embedded_certificates(connect, server, authority):
    pair = authority.client("carol")
    probe = connect(
        {
            "client-certificate-data": encoded(pair.cert.read_text()),
            "client-key-data": base64.encodebytes(pair.key.read_bytes()).decode(),
        },
        {
            "certificate-authority": None,
            "certificate-authority-data": encoded(authority.cert.read_text()),
        },
    )
    request = knock(probe, server)
    assert (request.user, request.token) == ("carol", "")
    assert "namespace" not in probe.greeting


def test_a_path_prefix_is_kept(connect, server):
    probe = connect(cluster={"server": f"{server.url}/k8s/c-1/"})
    assert knock(probe, server).target == "/k8s/c-1/version"


def test_only_the_named_authority_is_trusted(connect, server, authority, tmp_path):
    stranger = Authority(tmp_path / "stranger")
    for trusted in (stranger.cert, None):
        reply = connect(cluster={"certificate-authority": trusted}).call("GET", "/version")
        assert (reply["status"], "certificate" in reply["problem"]) == (0, True), reply
    assert not server.seen
    knock(
        connect(cluster={"certificate-authority": None, "insecure-skip-tls-verify": True}), server
    )


@BOTH_PROTOCOLS
def test_tls_server_name_is_verified_but_not_dialled(connect, authority, tmp_path, protocol):
    pair = KeyPair(tmp_path / "named.crt", tmp_path / "named.key")
    argv = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=api.localhost", "-newkey", "ec"]
    argv += ["-pkeyopt", "ec_paramgen_curve:P-256", "-out", pair.cert, "-keyout", pair.key]
    subprocess.run(argv, check=True, capture_output=True)
    with Server(pair, authority.cert, protocol) as server:
        cluster = {"server": server.url, "certificate-authority": pair.cert}
        assert connect(cluster=cluster).call("GET", "/version")["status"] == 0
        request = knock(connect(cluster=cluster | {"tls-server-name": "api.localhost"}), server)
        assert server.server_names[-1] == "api.localhost"
        assert request.headers["Host"] == f"127.0.0.1:{server.port}"


@pytest.mark.parametrize(
    ("scheme", "asked"), [("http", b"CONNECT localhost:"), ("socks5", b"\x03\x09localhost")]
)
@BOTH_PROTOCOLS
def test_proxy_url(connect, server, scheme, asked):
    proxy = Proxy(server.port)
    cluster = {"server": f"https://localhost:{server.port}"}
    cluster["proxy-url"] = f"{scheme}://{proxy.address}"
    assert knock(connect({"token": SECRET}, cluster, env={"NO_PROXY": "*"}), server).token == SECRET
    assert asked in proxy.asked
    assert SECRET.encode() not in proxy.asked


def test_the_environments_proxy_is_not_for_loopback(connect, server):
    with Server() as proxy:
        knock(connect(env={"HTTPS_PROXY": proxy.url}), server)
        assert not proxy.sockets


def test_no_credential_is_sent_in_the_clear(connect):
    with Server() as plain:
        assert knock(connect({"token": SECRET}, {"server": plain.url}), plain).token == ""


@pytest.mark.parametrize(
    ("cluster", "user", "complaint"),
    [
        ({"server": ""}, {}, "cluster 'test': it has no server"),
        ({"server": "ftp://127.0.0.1"}, {}, "server must start with https://"),
        ({"server": "https://127.0.0.1:port"}, {}, "server is not a valid URL"),
        ({"server": f"https://me:{SECRET}@127.0.0.1"}, {}, "must not have a user"),
        ({"proxy-url": f"ftp://me:{SECRET}@127.0.0.1"}, {}, "proxy-url must start with"),
        ({"proxy-url": f"http://me:{SECRET}@127.0.0.1:x"}, {}, "proxy-url is not a valid URL"),
        ({"tls-server-name": "a\nb"}, {}, "is not a host name"),
        ({"certificate-authority": "absent.crt"}, {}, "absent.crt: No such file"),
        ({"certificate-authority-data": "%%%%"}, {}, "authority-data is not valid base64"),
        ({"certificate-authority-data": encoded("hello")}, {}, "is not in PEM form"),
        ({"certificate-authority-data": PEM, "insecure-skip-tls-verify": True}, {}, "cannot go"),
        ({}, {"client-key-data": f"{SECRET}!"}, "user 'test': client-key-data is not valid base64"),
        ({}, {"client-key": f"-----BEGIN {SECRET}"}, "belongs in client-key-data"),
        ({}, {"client-key-data": PEM}, "must be given together"),
        ({}, {"token": f"{SECRET}\nX-Evil: 1"}, "the token has a newline"),
        ({}, {"tokenFile": "absent"}, "tokenFile: cannot read"),
        ({}, {"auth-provider": {"name": "gcp"}}, "auth-provider 'gcp' is not supported"),
        ({}, {"username": "me", "password": SECRET}, "username and password are not supported"),
        ({}, {"as": "a\r\nX-Evil: 1"}, "control character"),
        ({}, {"as-groups": ["a"]}, "need a user name"),
        ({}, {"exec": {"apiVersion": V1}}, "exec has no command"),
        ({}, {"exec": {"apiVersion": "v1alpha1", "command": "true"}}, "not 'v1alpha1'"),
        (
            {},
            {"exec": {"apiVersion": V1, "command": "true", "interactiveMode": "Always"}},
            "no terminal",
        ),
    ],
)
def test_a_bad_entry_is_named(launch, server, tmp_path, cluster, user, complaint):
    path = write_json(tmp_path / "config", kubeconfig({"server": server.url} | cluster, user))
    greeting = launch(kubeconfig=path).greeting
    assert greeting["type"] == "ERROR"
    assert complaint in greeting["text"]
    assert SECRET not in greeting["text"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "there is no current-context"),
        ("current-context: gone", "there is no context named 'gone'"),
        ("current-context: a\ncontexts: [{name: a}]", "context 'a' names no cluster"),
        (
            "current-context: a\ncontexts: [{name: a, context: {cluster: c}}]",
            "no cluster named 'c'",
        ),
        ("- a list", "is not a kubeconfig"),
        (f'users:\n- token: {SECRET}\n- "', "config:3"),
    ],
)
def test_a_bad_file_is_named(launch, tmp_path, content, complaint):
    (tmp_path / "config").write_text(content)
    text = launch({"KUBECONFIG": "config"}).greeting["text"]
    assert complaint in text
    assert SECRET not in text


def test_nothing_to_go_on(launch):
    assert "found no kubeconfig" in launch().greeting["text"]
    assert "cannot read absent" in launch(kubeconfig="absent").greeting["text"]
    assert "no file in KUBECONFIG exists" in launch({"KUBECONFIG": "a:b"}).greeting["text"]
