"""What the chart renders, with no cluster. e2e/test_chart.py installs it."""

import re
import subprocess

import pytest
import yaml

import deploy_files
from testbed import ROOT, ProcessError
from testbed.helm import CHART, helm

STALE = "run scripts/manifests"


def render(*values, flags=()):
    text = helm("template", "any", CHART, *flags, *(f"--set={each}" for each in values))
    objects = filter(None, yaml.safe_load_all(text))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def container(objects):
    return objects["Deployment/allot"]["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.usefixtures("allot")
def test_what_is_made_from_other_files_is_in_step():
    assert deploy_files.KIND_RIGHTS.read_bytes() == deploy_files.kind_rights(), STALE
    assert deploy_files.strays() == [], STALE
    for copy, source in deploy_files.copies().items():
        assert copy.read_bytes() == source.read_bytes(), STALE
    assert (ROOT / "deploy/allot.yaml").read_text() == deploy_files.plain(), STALE


def test_it_has_the_programs_version_and_helm_finds_no_fault(allot):
    version = subprocess.check_output([allot, "--version"], text=True).split()[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    helm("lint", "--strict", CHART)


def test_it_has_the_defaults_no_hook_and_no_wildcard():
    objects = render(flags=["--namespace=123"])
    for each in yaml.safe_load_all((ROOT / "deploy/defaults.yaml").read_text()):
        if each["kind"] != "Namespace":
            kept = each["metadata"] | {"annotations": {"helm.sh/resource-policy": "keep"}}
            assert objects[f"{each['kind']}/{kept['name']}"] == each | {"metadata": kept}
    assert "helm.sh/hook" not in str(objects)
    assert "*" not in str([each for each in objects.values() if each["kind"].endswith("Role")])
    namespaces = {each["metadata"].get("namespace") for each in objects.values()}
    assert namespaces == {None, "123", "kai-resource-reservation"}
    confinement = container(objects)["securityContext"]
    assert confinement["readOnlyRootFilesystem"]


def test_monitors_are_rendered_only_where_their_crds_are():
    known = ["--api-versions=monitoring.coreos.com/v1/ServiceMonitor"]
    assert render(flags=known).keys() - render().keys() == {"ServiceMonitor/allot"}
    assert "ServiceMonitor/allot" not in render("serviceMonitor.enabled=false", flags=known)


def test_what_is_turned_off_takes_its_rights_along():
    parts = ("webhook", "gpuSharing", "defaults", "flowSchema")
    objects = render(*(f"{each}.enabled=false" for each in parts), "replicas=1")
    kinds = "ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding Service Deployment"
    assert set(objects) == {f"{kind}/allot" for kind in kinds.split()}
    assert not re.search("secrets|--webhook|kai-resource", str(objects))
    assert "configmaps" not in str(objects["ClusterRole/allot"])


def test_a_shadow_may_only_read_and_changes_nothing_that_others_use():
    objects = render("shadow=true", "scheduler.args.v=4")
    kinds = "ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding Service Deployment"
    assert set(objects) == {f"{kind}/allot" for kind in kinds.split()} | {
        "FlowSchema/allot",
        "FlowSchema/allot-leases",
    }
    rules = objects["ClusterRole/allot"]["rules"] + objects["Role/allot"]["rules"]
    assert {verb for each in rules for verb in each["verbs"]} == {"list", "watch"}
    assert "--shadow" in container(objects)["args"]
    assert not re.search("secrets|--webhook|--leader-elect", str(objects))
    assert objects["Deployment/allot"]["spec"]["replicas"] == 1


def test_values_reach_the_pod():
    digest = "sha256:" + "0" * 64
    objects = render(
        "image.repository=registry.example/allot",
        f"image.digest={digest}",
        "schedulerNames={allot}",
        "defaultSchedulerName=gpu",
        "listenHost=[::]",
        "scheduler.extraArgs={--require-token}",
        "nodeSelector.role=system",
        "tolerations[0].operator=Exists",
        "priorityClassName=system-cluster-critical",
        "kueueConfiguration.manageJobsWithoutQueueName=true",
    )
    image, args = f"registry.example/allot@{digest}", container(objects)["args"]
    assert container(objects)["image"] == image
    assert {f"--reservation-image={image}", "--scheduler-names=gpu,allot"} < set(args)
    assert {"--listen=[::]:8080", "--require-token"} < set(args)
    spec = objects["Deployment/allot"]["spec"]["template"]["spec"]
    assert spec["nodeSelector"] == {"role": "system"}
    assert spec["tolerations"] == [{"operator": "Exists"}]
    assert spec["priorityClassName"] == "system-cluster-critical"
    data = objects["ConfigMap/kai-scheduler-config"]["data"]
    assert data == {"kueue.yaml": "manageJobsWithoutQueueName: true\n"}


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("replica=3", "replica"),
        ("replicas=many", "replicas"),
        ("webhook.port=443", "port"),
        ("defaultSchedulerName=a\\,b", "defaultSchedulerName"),
        ("ledger.persistence.size=10GB", "size"),
        ("scheduler.args.v.deep=1", "args"),
    ],
)
def test_the_schema_names_a_bad_value(value, named):
    with pytest.raises(ProcessError, match=rf"(?s)schema.*{named}"):
        render(value)


def test_the_manual_says_what_to_do_for_every_alert():
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/monitoring/rules.yaml").read_text())
    manual = (ROOT / "docs/operations.md").read_text()
    assert sorted(re.findall(r"`(Allot\w+)`", manual)) == sorted(alerts)


@pytest.mark.parametrize("page", ["install", "kai-migration", "operations"])
def test_the_manuals_commands_name_an_image_and_keep_it(page):
    text = (ROOT / f"docs/{page}.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^helm (install|upgrade) (.*)", text, re.MULTILINE)
    needs = {"install": "--set image.repository=", "upgrade": "--reset-then-reuse-values"}
    assert commands
    assert [rest for verb, rest in commands if needs[verb] not in rest] == []
