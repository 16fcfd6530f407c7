"""scripts/setup, with stand-ins for apt-get and sudo."""

import subprocess

import pytest

from testbed import ROOT


@pytest.fixture(autouse=True)
def machine(tools, tmp_path, monkeypatch):
    monkeypatch.setenv("ALLOT_CACHE", str(tmp_path / "cache"))
    tools.fake("python3", "")  # The real one's pip may lie in the real cache.
    tools.fake("chromium", "")  # A machine without root goes without these two.
    tools.fake("npm", "")
    tools.fake("apt-get", 'echo "apt-get $*" >&2; exit 100')
    tools.fake("sudo", 'echo "sudo $*" >&2; [ "$1" = -n ] || exec "$@"')


def be_user(tools, uid):
    tools.fake("id", f'[ "$1" = -u ] && echo {uid} || echo someone')


def run(script, *arguments):
    argv = [ROOT / "scripts" / script, *arguments]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_it_does_nothing_when_nothing_is_lacking():
    done = run("setup", "--tests")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_only_the_tests_need_the_linters(tools):
    tools.remove("ninja", "shellcheck")
    assert run("setup", "--dry-run").stdout == "ninja-build\n"
    assert run("setup", "--dry-run", "--tests").stdout == "ninja-build\nshellcheck\n"


def test_what_cannot_be_unpacked_is_asked_for_only_with_root(tools):
    tools.remove("npm")
    assert run("setup", "--dry-run", "--tests").stdout == "npm\n"
    assert run("setup", "--dry-run", "--tests", "--no-root").stdout == ""


@pytest.mark.parametrize(("uid", "uses_sudo"), [(0, False), (1000, True)])
def test_it_says_what_it_will_install_and_then_does(tools, uid, uses_sudo):
    be_user(tools, uid)
    tools.remove("ninja")
    install = f"cp /bin/true {tools.folder}/ninja"
    tools.fake("apt-get", f'echo apt >&2; case "$*" in *install*ninja-build) {install}; esac')
    done = run("setup")
    assert done.returncode == 0
    assert done.stderr.splitlines()[0].endswith("will be installed: ninja-build")
    assert ("sudo" in done.stderr) == uses_sudo


def test_without_root_it_unpacks_into_the_cache(tools, build_deb):
    be_user(tools, 1000)
    tools.remove("ninja", "sudo")
    deb = build_deb("ninja-build", "usr/bin/ninja", "#!/bin/sh\necho unpacked ninja")
    # The third argument is apt's configuration, which lies beside the folder for downloads.
    tools.fake("apt-get", f'case "$*" in *--download-only*) cp {deb} "${{3%/*}}/archives"; esac')
    assert run("setup").returncode == 0
    assert run("with-tools", "ninja").stdout == "unpacked ninja\n"
    assert run("setup").stderr == ""


def test_at_last_it_gives_the_command_for_an_administrator(tools):
    be_user(tools, 1000)
    tools.remove("ninja", "meson", "sudo")
    done = run("setup")
    assert done.returncode == 1
    assert done.stderr.endswith("apt-get install --no-install-recommends meson ninja-build\n")


@pytest.mark.parametrize("script", ["setup", "demo", "lint", "format"])
def test_help_and_wrong_usage(script):
    assert run(script, "--help").stdout.startswith(f"usage: scripts/{script}")
    assert run(script, "--nonsense").returncode == 2
