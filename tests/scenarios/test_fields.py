"""docs/fields.md against the CRDs, and against what `allot lint` says of each field."""

import copy
import functools
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest
import yaml
from manifests import GPU, thing
from simulator import lint

from testbed import ROOT

SPEC_VERDICTS = ("honoured", "without effect", "refused")
STATUS_VERDICTS = ("written", "not written")
# Only these are honoured as a whole, so that a new member of any other needs a verdict.
EMBEDDED = {"namespaceSelector", "priorityClassRef"}
ANY = "*"


class Entry(NamedTuple):
    path: tuple[str, ...]  # from the top of the object
    verdict: str
    value: str  # the one value that the verdict is about, or empty

    def __str__(self):
        return ".".join(self.path) + (f": {self.value}" if self.value else "")


def read_schemas():
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    for path in (ROOT / "deploy/crds").glob("*.yaml"):
        spec = yaml.load(path.read_text(), loader)["spec"]
        for version in spec["versions"]:
            key = spec["names"]["kind"], f"{spec['group']}/{version['name']}"
            if version["served"]:
                yield key, version["schema"]["openAPIV3Schema"]


SCHEMAS = dict(read_schemas())
each_version = pytest.mark.parametrize(("kind", "version"), sorted(SCHEMAS))


def expand(text):
    """a.{b,c} is a.b and a.c."""
    braces = re.search(r"\{(.*?)\}", text)
    if not braces:
        return [text]
    head, tail = text[: braces.start()], text[braces.end() :]
    return [each for word in braces[1].split(",") for each in expand(head + word + tail)]


def read_rows(section, has_spec):
    for fields, verdict in re.findall(r"^\| (.+?) \| (.+?) \|", section, re.MULTILINE)[1:]:
        assert verdict in SPEC_VERDICTS + STATUS_VERDICTS
        top = ["status"] if verdict in STATUS_VERDICTS else ["spec"] if has_spec else []
        for field in re.findall(r"`(.+?)`", fields):
            paths, _, value = field.partition(": ")
            for path in expand(paths):
                yield Entry((*top, *path.split(".")), verdict, value)


@functools.cache
def page():
    """A section starts with its kind, and its first line names the versions."""
    entries = defaultdict(list)
    for section in (ROOT / "docs/fields.md").read_text().split("\n## ")[1:]:
        heading, introduction, _ = section.split("\n\n", 2)
        for version in re.findall(r"`([\w.-]+/v\w+)`", introduction):
            key = heading.split()[0], version
            entries[key] += read_rows(section, "spec" in members(SCHEMAS.get(key, {})))
    return dict(entries)


def members(schema):
    """Of an object, or of the objects in a list. The values of a map have the key ANY."""
    schema = schema.get("items", schema)
    if "additionalProperties" in schema:
        return {ANY: schema["additionalProperties"]}
    return schema.get("properties", {})


def member(schema, key):
    return members(schema).get(key, members(schema).get(ANY))


def schema_at(schema, path):
    for key in path:
        schema = None if schema is None else member(schema, key)
    return schema


def leaves(schema, path=()):
    if not members(schema):
        yield path
    for key, below in members(schema).items():
        if path or key not in ("apiVersion", "kind", "metadata"):
            yield from leaves(below, (*path, key))


def lies_in(path, outer):
    pairs = zip(path, outer, strict=False)
    return len(path) >= len(outer) and all(a == b or ANY in (a, b) for a, b in pairs)


def covers(entry, leaf):
    if entry.value or not lies_in(leaf, entry.path):
        return False
    if len(leaf) == len(entry.path) or leaf == (*entry.path, ANY):
        return True
    # What is said of one key of a map says nothing of the members of the others.
    whole = entry.verdict != "honoured" or entry.path[-1] in EMBEDDED
    return whole and leaf[: len(entry.path)] == entry.path


def test_the_page_has_the_served_versions_and_no_other():
    assert sorted(page()) == sorted(SCHEMAS)


@each_version
def test_every_field_is_on_the_page(kind, version):
    entries = page()[kind, version]
    missing = [
        ".".join(leaf)
        for leaf in leaves(SCHEMAS[kind, version])
        if not any(covers(entry, leaf) for entry in entries)
    ]
    assert not missing


@each_version
def test_the_page_names_only_fields_of_the_crd(kind, version):
    schema = SCHEMAS[kind, version]
    assert not [str(each) for each in page()[kind, version] if schema_at(schema, each.path) is None]


@each_version
def test_no_field_has_two_verdicts(kind, version):
    entries = page()[kind, version]
    assert not [name for name, count in Counter(map(str, entries)).items() if count > 1]
    of_spec = [each for each in entries if each.verdict in SPEC_VERDICTS and not each.value]
    assert not [
        (str(inner), str(outer))
        for inner in of_spec
        for outer in of_spec
        if inner.verdict != outer.verdict and lies_in(inner.path, outer.path)
    ]


# Each field is set in an object of its own, which is otherwise as small as a valid one can be.

KUEUE = "kueue.x-k8s.io/v1beta2"
QUOTAS = [{"name": GPU, "nominalQuota": 1}]
GROUPS = [{"coveredResources": [GPU], "flavors": [{"name": "other", "resources": QUOTAS}]}]
TEMPLATE = {"spec": {"containers": [{"name": "main"}]}}
# Whatever a sample refers to is called "other".
OTHERS = [
    thing("scheduling.run.ai/v2", "Queue", "other"),
    thing("run.ai/v1", "Department", "other"),
    thing(KUEUE, "Topology", "other", {"levels": [{"nodeLabel": "other"}]}),
    thing(KUEUE, "ResourceFlavor", "other"),
    thing(KUEUE, "AdmissionCheck", "other", {"controllerName": "other"}),
    thing(KUEUE, "ClusterQueue", "other", {"namespaceSelector": {}, "resourceGroups": GROUPS}),
    thing(KUEUE, "LocalQueue", "other", {"clusterQueue": "other"}),
]
# The fields that a sample starts with, if its kind and path begin like this.
NEEDS = {
    "AdmissionCheck.": {"controllerName": "other"},
    "ClusterQueue.": {"namespaceSelector": {}, "cohortName": "other", "resourceGroups": GROUPS},
    "ClusterQueue.resources.": {"resourceGroups": [], "resources": QUOTAS},
    "ClusterQueue.admissionChecksStrategy.": {
        "admissionChecksStrategy": {"admissionChecks": [{"name": "other"}]}
    },
    "ClusterQueue.flavorFungibility.": {"flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}},
    "ClusterQueue.preemption.": {"preemption": {"reclaimWithinCohort": "Any"}},
    "Cohort.": {"parentName": "other", "resourceGroups": GROUPS},
    "LocalQueue.": {"clusterQueue": "other"},
    "PodGroup.minSubGroup": {"subGroups": [{"name": "a", "minMember": 1}]},
    "PodGroup.subGroups.": {"subGroups": [{"name": "a", "minMember": 1}]},
    "PodGroup.subGroups.parent": {"subGroups": [{"name": "a", "minMember": 1}, {"name": "other"}]},
    "PodGroup.subGroups.minSubGroup": {
        "subGroups": [{"name": "a"}, {"name": "b", "parent": "a", "minMember": 1}]
    },
    "ResourceFlavor.": {"nodeLabels": {"a": "b"}, "nodeTaints": [{"key": "a"}]},
    "Topology.": {"levels": [{"nodeLabel": "rack"}]},
    "Workload.": {"queueName": "other", "podSets": [{"template": TEMPLATE}]},
    "WorkloadPriorityClass.": {"value": 1},
}
# Where the schema does not say what is valid, by the end of the path.
VALUES = {
    r"(Runtime|Duration|Delay|Period|period|threshold|windowSize|after)$": "1h",
    r"(quota|Quota|[lL]imit|[wW]eight)$": 1,
    r"(\.v|preemptees|arguments\.kValue)$": "1",
    r"(Strategy|arguments)\.[cg]pu$": "spread",
    r"(resources\.name|coveredResources)$": GPU,
    r"reclaimResolveMethod$": "queue",
    r"windowType$": "sliding",
    r"effect$": "NoSchedule",
    r"template$": TEMPLATE,
}


def value_for(schema, name):
    if schema.get("type") == "array":
        return [value_for(schema["items"], name)]
    for pattern, value in VALUES.items():
        if re.search(pattern, name):
            return value
    if "enum" in schema:
        return schema["enum"][1]  # The first is the default.
    by_type = {"string": "other", "boolean": True, "object": {}}
    return by_type.get(schema.get("type"), 1)


def sample(kind, version, name, entry):
    schema = SCHEMAS[kind, version]
    made = thing(version, kind, name)
    fields = made["spec"] if "spec" in members(schema) else made
    title = ".".join((kind, *(key for key in entry.path if key != "spec")))
    for start, needed in NEEDS.items():
        if title.startswith(start):
            fields.update(copy.deepcopy(needed))

    *way, last = ["gpupack" if key == ANY else key for key in entry.path]
    place = made
    for key in way:
        schema = member(schema, key)
        place = place.setdefault(key, [{}])[0] if "items" in schema else place.setdefault(key, {})
    place[last] = entry.value or value_for(member(schema, last), title)
    if kind == "SchedulingShard":
        fields["partitionLabelValue"] = name
    return made


def verdict_of(entry, findings):
    """What lint's (severity, message) findings on the entry's sample amount to."""
    for severity, message in findings:
        if "which this version of allot does not" in message:
            return "refused"
        if severity == "error" or "is unknown" in message:
            return message
    ignored = [message for _, message in findings if "is ignored" in message]
    if not ignored:
        return "honoured"
    return "without effect" if entry.path[-1] in ignored[0] else ignored[0]


@each_version
def test_lint_agrees_with_each_verdict(kind, version):
    entries = [each for each in page()[kind, version] if each.verdict in SPEC_VERDICTS]
    named = {f"sample-{i}": entry for i, entry in enumerate(entries)}
    _, _, findings = lint(OTHERS, [sample(kind, version, *each) for each in named.items()])
    found = {
        str(entry): verdict_of(entry, [(each[0], each[2]) for each in findings if each[1] == name])
        for name, entry in named.items()
    }
    assert found == {str(entry): entry.verdict for entry in entries}
