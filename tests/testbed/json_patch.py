"""The part of RFC 6902 that allot writes."""

import copy
from typing import Any

from testbed.api import Json


def patched(document: Json, patch: list[Json]) -> Json:
    result = copy.deepcopy(document)
    for operation in patch:
        steps = [s.replace("~1", "/").replace("~0", "~") for s in operation["path"].split("/")[1:]]
        holder: Any = result
        for step in steps[:-1]:
            holder = holder[int(step) if isinstance(holder, list) else step]
        last = int(steps[-1]) if isinstance(holder, list) else steps[-1]
        assert operation["op"] == "add" or isinstance(holder, list) or last in holder
        if operation["op"] == "remove":
            del holder[last]
        else:
            holder[last] = operation["value"]
    return result
