"""Runs kube-probe, the driver that exposes the API client as JSON lines."""

import json
import os
import queue
import subprocess
import threading
from pathlib import Path

from testbed import ROOT

URGENT, DECISION, BACKGROUND = range(3)
PATIENCE = 30


def probe_binary() -> Path:
    return ROOT / os.environ.get("ALLOT_BUILD", "build-sanitize") / "tests/kube/kube-probe"


class Probe:
    """Sees only `env`, a search path and the sanitizers' settings, and has `home` for a home."""

    def __init__(self, home: Path, env: dict, options: dict):
        kept = {k: v for k, v in os.environ.items() if k == "PATH" or k.endswith("SAN_OPTIONS")}
        self.process = subprocess.Popen(
            [probe_binary(), json.dumps(options, default=str)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=kept | {"HOME": str(home)} | {name: str(value) for name, value in env.items()},
            cwd=home,
            text=True,
        )
        self._messages = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.greeting = self.next()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._messages.put(json.loads(line))
        self._messages.put({"type": "EXITED"})

    def tell(self, verb, **fields):
        self.process.stdin.write(json.dumps({"do": verb, **fields}) + "\n")
        self.process.stdin.flush()

    def follow(self, path, **fields):
        self.tell("follow", path=path, **fields)

    def send(self, method, path, **fields):
        self.tell("send", method=method, path=path, **fields)

    def call(self, method, path, **fields):
        self.send(method, path, wants_object=True, **fields)
        return self.expect("REPLY")

    def next(self):
        return self._messages.get(timeout=PATIENCE)

    def expect(self, kind, **fields):
        """The very next message, which must be as described."""
        message = self.next()
        wanted = {"type": kind, **fields}
        assert {key: message.get(key) for key in wanted} == wanted, message
        return message

    def expect_event(self, kind, name):
        assert self.expect(kind)["object"]["metadata"]["name"] == name

    def expect_list(self, status=200):
        """The items of the whole list that must come next."""
        self.expect("BEGIN")
        items = []
        while (message := self.next())["type"] == "PAGE":
            items += message["object"]
        assert (message["type"], message["status"]) == ("END", status), message
        return items

    def is_quiet(self, seconds=0.2):
        try:
            self._messages.get(timeout=seconds)
        except queue.Empty:
            return True
        return False

    def close(self):
        """Fails if the probe hangs or crashes, or a sanitizer objects."""
        self.process.stdin.close()
        try:
            status = self.process.wait(10)
        finally:
            self.process.kill()
            self._reader.join(PATIENCE)
        assert status == (0 if self.greeting["type"] == "OPEN" else 2)


def names(items):
    return [item["metadata"]["name"] for item in items]


def kubeconfig(cluster, user=None, name="test"):
    return {
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user or {}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }


def write_json(path: Path, content) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, default=str))
    return path


def rotate(path: Path, content: str):
    """Replaces the file as the kubelet does, so that only reopening it shows the change."""
    path.with_suffix(".new").write_text(content)
    path.with_suffix(".new").replace(path)


def service_account(folder: Path, port: int, ca: Path, token: str) -> dict:
    """Lays out what a pod has mounted, and returns the pod's environment."""
    folder.mkdir()
    (folder / "token").write_text(token + "\n")
    (folder / "ca.crt").write_text(ca.read_text())
    (folder / "namespace").write_text("allot-system")
    return {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": port,
        "ALLOT_SERVICE_ACCOUNT_DIR": folder,
    }


class Plugin:
    """An exec plugin that runs `script`, then prints what `give` was last told."""

    def __init__(self, folder: Path, script="", version="v1"):
        self.api_version = f"client.authentication.k8s.io/{version}"
        self.path = folder / "plugin"
        self.path.write_text(
            f'#!/bin/sh\ncd "{folder}"\necho $$ >>runs\n{script}\nexec cat credential\n'
        )
        self.path.chmod(0o755)

    def user(self, **fields):
        return {"exec": {"apiVersion": self.api_version, "command": str(self.path), **fields}}

    def give(self, **status):
        credential = {"apiVersion": self.api_version, "kind": "ExecCredential", "status": status}
        rotate(self.path.with_name("credential"), json.dumps(credential))

    def give_certificate(self, pair):
        self.give(clientCertificateData=pair.cert.read_text(), clientKeyData=pair.key.read_text())

    def runs(self):
        """The process id of each run so far."""
        log = self.path.with_name("runs")
        return [int(line) for line in log.read_text().split()] if log.exists() else []
