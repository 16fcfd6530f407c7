"""A throwaway certificate authority."""

import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .process import LOOPBACK


class KeyPair(NamedTuple):
    cert: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._root = self._create(
            "/CN=testbed", ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
        )
        self.cert = self._root.cert

    def server(self) -> KeyPair:
        """A certificate for a server on loopback."""
        names = f"subjectAltName=IP:{LOOPBACK},DNS:localhost"
        return self._issue("/CN=localhost", ["extendedKeyUsage=serverAuth", names])

    def client(self, user: str, groups: Sequence[str] = ()) -> KeyPair:
        """A certificate that the API server takes for `user`."""
        subject = f"/CN={user}" + "".join(f"/O={group}" for group in groups)
        return self._issue(subject, ["extendedKeyUsage=clientAuth"])

    def _issue(self, subject: str, extensions: list[str]) -> KeyPair:
        signer = ["-CA", str(self._root.cert), "-CAkey", str(self._root.key)]
        return self._create(subject, ["basicConstraints=CA:FALSE", *extensions], signer)

    def _create(self, subject: str, extensions: list[str], signer: Sequence[str] = ()) -> KeyPair:
        stem = self._folder / secrets.token_hex(4)
        pair = KeyPair(stem.with_suffix(".crt"), stem.with_suffix(".key"))
        argv = ["openssl", "req", "-x509", "-config", "/dev/null", "-days", "30", "-nodes"]
        argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", subject]
        argv += ["-keyout", str(pair.key), "-out", str(pair.cert), *signer]
        argv += [f"-addext={extension}" for extension in extensions]
        subprocess.run(argv, check=True, capture_output=True)
        return pair
