"""Checks that each folder of src/ includes only the layers below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A layer may also include whatever these may.
BELOW = {
    "base": [],
    "format": ["base"],
    "engine": ["base"],
    "dialect": ["format", "engine"],
    "reconcile": ["dialect"],
    "kube": ["format"],
    "ledger": ["base"],
    "control": ["reconcile", "kube", "ledger"],
    "sim": ["reconcile"],
    "serve": ["reconcile", "ledger"],
    "client": ["control"],
    "cli": ["client", "sim", "serve"],
}

# The simulator runs these layers too, so they get all their input and the time as arguments.
PURE = {"engine", "dialect", "reconcile"}
IMPURE_HEADER = re.compile(
    r"(arpa|curl|event2|linux|net|netinet|openssl)/.*"
    r"|sys/(?!(types|param|queue)\.h).*"
    r"|(aio|dirent|dlfcn|event|fcntl|glob|netdb|poll|pthread|signal|spawn|sqlite3|syslog|termios"
    r"|threads|time|unistd)\.h"
)

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".inc"}


def reachable(layer: str) -> set[str]:
    return {layer}.union(*map(reachable, BELOW[layer]))


def complaint(layer: str, header: str, quoted: bool) -> str | None:
    parts = header.split("/")
    if ".." in parts or parts[0] in ("", "."):
        return f"name '{header}' by its path from src/"
    if layer in PURE and IMPURE_HEADER.fullmatch(header):
        return f"{layer}/ has no I/O, clock or threads, so it may not include '{header}'"
    if parts[0] in BELOW:
        allowed = reachable(layer)
        if parts[0] not in allowed:
            return f"{layer}/ may not include '{header}', only {', '.join(sorted(allowed))}"
    elif quoted and len(parts) > 1:
        return f"name '{header}' by its path from src/"
    return None


def check(src: Path) -> Iterator[str]:
    for path in sorted(src.rglob("*")):
        if path.suffix not in SUFFIXES:
            continue
        layer = path.relative_to(src).parts[0]
        if layer not in BELOW:
            yield f"{path}: is in no layer that {Path(__file__).name} knows"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (text := complaint(layer, include[2], quoted=include[1] == '"')):
                yield f"{path}:{number}: {text}"


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("usage: include_layers.py SRC_FOLDER")
    sys.exit("\n".join(check(Path(sys.argv[1]))) or 0)
