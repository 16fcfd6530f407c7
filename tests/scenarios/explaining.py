"""Asks allot explain about manifests, and makes the changes that it suggests."""

import copy
import json

from simulator import as_json, flatten, run, simulate

from testbed.json_patch import patched

AT, UNTIL = "allot.scheduler/submit-at", "allot.scheduler/delete-at"


def explain(name, *objects, options=()):
    words = ["explain", name, "--from", "-", "-o", "json", *options]
    status, out, err = run(*words, stdin=as_json(objects))
    assert status == 0, err
    return json.loads(out)


def summaries(answer):
    return [each["summary"] for each in answer["suggestions"]]


def suggested(answer, *types):
    (only,) = [each for each in answer["suggestions"] if each["types"] == list(types)]
    return only


def timed(thing, key, ms):
    thing = copy.deepcopy(thing)
    annotations = thing["metadata"].setdefault("annotations", {})
    annotations[key] = f"{ms}ms"
    return thing


def after_change(objects, suggestion, now):
    """Simulates the objects with the change made just after `now`, until the promised start."""
    objects, later = list(flatten(objects)), []
    for change in suggestion["changes"]:
        if change["action"] == "create":
            later.append(change["manifest"])
            continue
        wanted = change["kind"], change["name"]
        at = max(i for i, o in enumerate(objects) if (o["kind"], o["metadata"]["name"]) == wanted)
        later.append(patched(objects[at], change["patch"]))
        if change["action"] == "resubmit":
            objects[at] = timed(objects[at], UNTIL, 1000 * now + 1)
    later = [timed(thing, AT, 1000 * now + 2) for thing in later]
    return simulate(objects, later, until=now + suggestion["startsInSeconds"] + 1, check=False)


def assert_works(name, objects, suggestion, now):
    """It starts where the suggestion says, and evicts just whom it says."""
    result = after_change(objects, suggestion, now)
    binds = [each for each in result.events("bind", name) if each["time"] > now]
    assert binds, suggestion["summary"]
    start = binds[0]["time"]
    nodes = sorted(each["node"] for each in binds if each["time"] == start)
    assert nodes == sorted(each["node"] for each in suggestion["placement"])
    evicted = {
        e["workload"] for e in result.events("evict") if now < e["time"] <= start and e["by"]
    }
    assert evicted == {each["name"] for each in suggestion["evicts"]}
