"""The examples of the README and the manual, as the pages have them."""

import json
import re
import shlex
import textwrap
from typing import NamedTuple

from testbed import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    language: str
    text: str


BLOCKS = [
    Block(page.stem, language, textwrap.dedent(text))
    for page in PAGES
    for language, text in FENCE.findall(page.read_text())
]


def blocks(*languages):
    return [each for each in BLOCKS if each.language in languages]


def block(page, language):
    (only,) = [each.text for each in blocks(language) if each.page == page]
    return only


def json_block(page):
    return json.loads(block(page, "json"))


def transcript(text):
    """What a console block shows after each of its commands."""
    steps = re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]
    return dict(step.split("\n", 1) for step in steps)


def words(line):
    """The words of a command, up to a comment, a pipe or a redirection."""
    found = shlex.split(line, comments=True)
    ends = [i for i, word in enumerate(found) if word in ("|", ">", "&")]
    return found[: min(ends, default=None)]
