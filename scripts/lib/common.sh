# shellcheck shell=bash
# Sourced by every script. Moves to the root of the checkout, and brings into reach whatever
# scripts/setup had to unpack for lack of root.

set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

cache=$(realpath -m "${ALLOT_CACHE:-.cache}")
unpacked=$cache/packages
venv=$cache/venv

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${script##*/}: $*"
    exit 1
}

# A script's help is the comment at its top.
show_help() {
    sed -n '2,/^[^#]*$/s/^# \?//p' "$script"
    exit 0
}

wrong_usage() {
    say "${script##*/}: unknown argument '$1'; try --help"
    exit 2
}

use_unpacked_packages() {
    [[ -d $unpacked && :$PATH: != *:$unpacked/usr/bin:* ]] || return 0
    local arch libs
    arch=$(uname -m)-linux-gnu
    libs=$unpacked/usr/lib/$arch:$unpacked/lib/$arch
    export PATH=$unpacked/usr/bin:$PATH
    export LD_LIBRARY_PATH=$libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LIBRARY_PATH=$libs${LIBRARY_PATH:+:$LIBRARY_PATH}
    export PYTHONPATH=$unpacked/usr/lib/python3/dist-packages${PYTHONPATH:+:$PYTHONPATH}
    local modules=$unpacked/usr/lib/$arch/pkgconfig:$unpacked/usr/share/pkgconfig
    export PKG_CONFIG_PATH=$modules${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    # Last in the search order, where the C++ library's #include_next looks for libc.
    export CPPFLAGS="-idirafter$unpacked/usr/include/$arch -idirafter$unpacked/usr/include ${CPPFLAGS-}"
    # The old kind of rpath also serves libraries of libraries, so allot runs without all this.
    export LDFLAGS="-Wl,--disable-new-dtags,-rpath,$libs ${LDFLAGS-}"
}

# Debian's Python has no ensurepip, but pip can run straight from its wheel.
pip_wheel() {
    compgen -G "/usr/share/python-wheels/pip-*.whl" ||
        compgen -G "$unpacked/usr/share/python-wheels/pip-*.whl"
}

has_ensurepip() {
    python3 -c 'import ensurepip' 2>/dev/null
}

pip_install() {
    local pip=(-m pip) wheel
    if ! has_ensurepip && wheel=$(pip_wheel); then
        pip=("${wheel##*$'\n'}/pip")
    fi
    say "Installing the Python packages of $1 into $venv"
    PYTHONPATH='' "$venv/bin/python" "${pip[@]}" install --quiet --disable-pip-version-check \
        --requirement "$1"
}

has_chromium() {
    command -v chromium-headless-shell >/dev/null || command -v chromium >/dev/null
}

# Everything that the tests and the linters need.
use_test_tools() {
    scripts/setup --tests
    use_unpacked_packages
    if ! cmp -s requirements-dev.txt "$venv/requirements.txt" || [[ ! -x $venv/bin/python ]]; then
        if has_ensurepip; then
            python3 -m venv --clear "$venv"
        else
            python3 -m venv --clear --without-pip "$venv"
        fi
        pip_install requirements-dev.txt
        cp requirements-dev.txt "$venv/requirements.txt"
    fi
    if has_chromium && ! cmp -s requirements-browser.txt "$venv/requirements-browser.txt"; then
        pip_install requirements-browser.txt
        cp requirements-browser.txt "$venv"
    fi
    # Installed, its package would start a server.
    if ! command -v promtool >/dev/null && [[ ! -x $cache/prometheus/usr/bin/promtool ]]; then
        say "Unpacking promtool into $cache/prometheus"
        scripts/lib/unpack-debs --no-deps "$cache/prometheus" promtool 2>/dev/null ||
            scripts/lib/unpack-debs --no-deps "$cache/prometheus" prometheus
    fi
}

# Builds allot, unless $ALLOT names a binary, and becomes a Python program that uses the testbed.
exec_with_testbed() {
    scripts/setup --demo
    use_unpacked_packages
    [[ -n ${ALLOT-} ]] || make --silent >&2
    PYTHONPATH=tests:scripts/lib${PYTHONPATH:+:$PYTHONPATH} exec python3 -u "$@"
}

c_files() {
    find src tests bench scripts -type f \( -name '*.[ch]' -o -name '*.[ch]pp' \) | sort
}

use_unpacked_packages
