"""usage: embed_page.py OUTPUT.c PAGE.html STYLE.css MODULE.js...

Makes one document of the dashboard's files, as C source. One document needs no second request, so
it works under any path, and can ask for a token before anything else may be fetched.

The modules become one, in the order given, less their imports of each other. So no two of them may
have a top-level name in common.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import \{[^}]*\} from "\./[\w-]+\.js";\n', re.MULTILINE)


def source_of(text: str) -> str:
    """How a Content-Security-Policy names exactly this script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def definition(name: str, text: str) -> str:
    lines = text.encode().splitlines(keepends=True)
    strings = ('"' + "".join(f"\\{byte:03o}" for byte in line) + '"' for line in lines)
    return f"const char {name}[] =\n" + "\n".join(strings) + ";\n"


def main(output: str, *inputs: str) -> None:
    page, style, *modules = (Path(each).read_text(encoding="utf-8") for each in inputs)
    script = "\n".join(IMPORT.sub("", module) for module in modules)
    page = page.replace("<style></style>", f"<style>{style}</style>")
    page = page.replace('<script type="module">', f'<script type="module">{script}')
    policy = (
        f"default-src 'none'; script-src {source_of(script)}; style-src {source_of(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    Path(output).write_text(
        '#include "serve/page.h"\n'
        + definition("page_html", page)
        + definition("page_policy", policy)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
