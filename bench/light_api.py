"""A stand-in for the API server, on loopback, that is light enough for 100,000 pods.

It stores, patches, binds and evicts, and serves lists and watches. It has no schemas, no defaults
and no history: a watch starts at the present, so nothing may change between a list and its watch.
"""

import asyncio
import json
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from testbed import Json
from testbed.json_patch import patched

Key = tuple[str, str, str]  # The plural, the namespace or "", and the name.

_SERVED = {
    *("namespaces", "nodes", "pods", "jobs", "configmaps", "priorityclasses"),
    *("queues", "podgroups", "projects", "departments"),
    *("resourceflavors", "clusterqueues", "localqueues", "workloads"),
}
_NAMESPACED = {"pods", "jobs", "configmaps", "podgroups", "localqueues", "workloads"}


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def key_of(obj: Json) -> Key:
    kind, meta = obj["kind"].lower(), obj["metadata"]
    plural = kind + ("es" if kind.endswith("s") else "s")
    return plural, meta.get("namespace", "default") if plural in _NAMESPACED else "", meta["name"]


def merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    both = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in both.items() if value is not None}


class LightApi:
    """Stored objects are replaced, and never changed. `observe` hears of each that is stored."""

    def __init__(self) -> None:
        self.objects: dict[Key, Json] = {}
        self.tally: Counter[str] = Counter()
        self.observe: Callable[[Key], None] = lambda _: None
        self._version = 1
        self._watches: defaultdict[str, set[asyncio.StreamWriter]] = defaultdict(set)
        self._unsent: defaultdict[str, list[str]] = defaultdict(list)
        self._owned: defaultdict[str, list[Key]] = defaultdict(list)

    def create(self, obj: Json) -> Json:
        key = key_of(obj)
        given = {"uid": str(uuid.uuid4()), "creationTimestamp": now(), "generation": 1}
        obj = merged(obj, {"metadata": given | {"namespace": key[1] or None}})
        for owner in obj["metadata"].get("ownerReferences", []):
            self._owned[owner["uid"]].append(key)
        return self.store(merged(obj, {"status": {"phase": "Pending"}} if key[0] == "pods" else {}))

    def store(self, obj: Json) -> Json:
        key = key_of(obj)
        before = self.objects.get(key)
        if before and before.get("spec") != obj.get("spec"):
            obj = merged(obj, {"metadata": {"generation": before["metadata"]["generation"] + 1}})
        self.objects[key] = obj = self._tell("MODIFIED" if before else "ADDED", key, obj)
        self.observe(key)
        return obj

    def owned_by(self, obj: Json) -> list[Key]:
        return [key for key in self._owned.get(obj["metadata"]["uid"], []) if key in self.objects]

    def delete(self, key: Key) -> None:
        """With all that it owns."""
        if obj := self.objects.pop(key, None):
            self._tell("DELETED", key, obj)
            for owned in self._owned.pop(obj["metadata"]["uid"], []):
                self.delete(owned)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                method, target, _ = head.split(" ", 2)
                length = head.partition("Content-Length: ")[2].partition("\r")[0]
                body = json.loads(await reader.readexactly(int(length))) if length else None
                path, _, query = target.partition("?")
                steps = path.split("/")[3 if path.startswith("/api/") else 4 :]
                scoped = steps[0] == "namespaces" and len(steps) > 2
                plural, name, part = [*steps[2 * scoped :], "", ""][:3]
                if "watch=true" in query:
                    writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
                    self._watches[plural].add(writer)
                    continue
                status, answer = self._answer(
                    method, (plural, steps[1] if scoped else "", name), part, body
                )
                self.tally[f"{method} {plural}/{part} {status}"] += 1
                data = json.dumps(answer).encode()
                writer.write(
                    b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(data), data)
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            for watches in self._watches.values():
                watches.discard(writer)
            writer.close()

    def is_watched(self) -> bool:
        return all(self._watches[plural] for plural in _SERVED)

    def _tell(self, change: str, key: Key, obj: Json) -> Json:
        self._version += 1
        obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self._version)}}
        # Of ConfigMaps, allot follows only its settings.
        if key[0] != "configmaps":
            if not self._unsent:
                asyncio.get_running_loop().call_soon(self._flush)
            self._unsent[key[0]].append(json.dumps({"type": change, "object": obj}) + "\n")
        return obj

    def _flush(self) -> None:
        for plural, lines in self._unsent.items():
            for writer in self._watches[plural]:
                writer.write("".join(lines).encode())
        self._unsent.clear()

    def _answer(self, method: str, key: Key, part: str, body: Any) -> tuple[int, Json]:
        if key[0] == "events":
            return 201, {}
        if key[0] in _SERVED and not key[2]:
            if method == "GET":
                items = [obj for each, obj in self.objects.items() if each[0] == key[0]]
                return 200, {"metadata": {"resourceVersion": str(self._version)}, "items": items}
            if key_of(body) in self.objects:
                return 409, {"reason": "AlreadyExists"}
            return 201, self._create_owned(body)
        if not (obj := self.objects.get(key)):
            return 404, {"reason": "NotFound"}
        if method == "DELETE" or part == "eviction":
            self.delete(key)
        elif part == "binding":
            notes = {"annotations": body["metadata"].get("annotations", {})}
            spec = {"nodeName": body["target"]["name"]}
            self.store(
                merged(obj, {"metadata": notes, "spec": spec, "status": {"phase": "Running"}})
            )
        elif method == "PATCH":
            return self._patch(obj, body)
        return 200, obj

    def _create_owned(self, obj: Json) -> Json:
        """What outlives its owner's deletion by a race is collected too."""
        stored = self.create(obj)
        for owner in obj["metadata"].get("ownerReferences", []):
            if (f"{owner['kind'].lower()}s", key_of(obj)[1], owner["name"]) not in self.objects:
                for owned in self._owned.pop(owner["uid"], []):
                    self.delete(owned)
        return stored

    def _patch(self, obj: Json, patch: Any) -> tuple[int, Json]:
        if isinstance(patch, list):
            obj_after = patched(obj, [each for each in patch if each["op"] != "test"])
        else:
            obj_after = merged(obj, patch)
        if obj_after["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"]:
            return 409, {"reason": "Conflict"}
        return 200, self.store(obj_after)
