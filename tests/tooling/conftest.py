"""Stand-ins for a machine that has other programs than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


class Tools:
    def __init__(self, folder):
        self.folder = folder

    def remove(self, *names):
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def fake(self, name, script):
        self.remove(name)
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """Makes PATH one folder of links to this machine's programs, for a test to remove or fake."""
    programs = {"python3": Path(sys.executable).resolve()}
    for folder in filter(Path.is_dir, map(Path, os.get_exec_path())):
        for program in folder.iterdir():
            programs.setdefault(program.name, program)
    links = tmp_path / "tools"
    links.mkdir()
    for name, program in programs.items():
        (links / name).symlink_to(program)
    monkeypatch.setenv("PATH", str(links))
    return Tools(links)


@pytest.fixture
def build_deb(tmp_path):
    """Builds a package that holds one program."""

    def build(name, program, text):
        root = tmp_path / name
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\n"
        for path, content in {root / "DEBIAN/control": control, root / program: text}.items():
            path.parent.mkdir(0o755, parents=True)
            path.write_text(content)
            path.chmod(0o755)
        subprocess.run(["dpkg-deb", "--build", root], check=True, capture_output=True)
        return root.with_suffix(".deb")

    return build
