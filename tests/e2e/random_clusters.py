"""Little random clusters, and random pods to put to them.

Many share one control plane. A pod selects its own cluster's nodes, and each cluster has topology
keys and pod labels of its own, so none sees another. Each has a theme, in which it is rich enough
for the finer points to matter.
"""

import random
from typing import Any

from testbed import GPU, Json, node, pod
from testbed.storage import (
    SELECTED_NODE,
    attachment,
    bound_pair,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    mounting,
    storage_class,
    volume,
)

ROUNDS = 5
# Stands for the scheduler in the names of what it gets a copy of for itself.
SIDE = "whoever"
# A resource that only the node of that number has.
PIN = "pin.test/node-"
NAMESPACES = {"red": {"tier": "front"}, "green": {"tier": "front"}, "blue": {"tier": "back"}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DOOMED = {"deletionTimestamp": "2024-01-01T01:00:00Z"}
ZONE = "topology.kubernetes.io/zone"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
RESOURCES = {
    "cpu": ("500m", "1", "2500m"),
    "memory": ("2Gi", "9Gi"),
    "ephemeral-storage": ("4Gi", "20Gi"),
    GPU: ("1", "3"),
    "test.io/widget": ("1",),
}

_THEMES = ("nodes", "affinity", "spread", "volumes", "affinity", "spread", "volumes", "all")
_APPS = ("web", "db")


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def one(self, *options: Any) -> Any:
        return self.choice(options)

    def some(self, *options: Any) -> list[Any]:
        return self.sample(options, self.randint(1, min(2, len(options))))


class LittleCluster:
    """`objects` exist from the start. `probes` has a pod for each round."""

    def __init__(self, seed: int) -> None:
        self.seed, self.name, self.dice = seed, f"c{seed}", Dice(seed)
        self.theme = _THEMES[seed % len(_THEMES)]
        self.driver = f"{self.name}.csi.test"
        self.objects: list[Json] = []
        self.claims: list[str] = []
        self.nodes = [self._node(i) for i in range(self.dice.randint(2, 4))]
        self.objects += self.nodes
        if self._has("volumes"):
            self._add_storage()
        for i in range(self.dice.randint(2, 6) + 3 * (self.theme == "spread")):
            self.objects.append(self._resident(i))
        self.probes = [self._probe(i) for i in range(ROUNDS)]

    def key(self, name: str) -> str:
        return f"{self.name}.test/{name}"

    def _has(self, theme: str, chance: float = 1) -> bool:
        return self.theme in (theme, "all") and self.dice.chance(
            chance / 2 if self.theme == "all" and chance < 1 else chance
        )

    def _any_node(self) -> str:
        return self.dice.choice(self.nodes)["metadata"]["name"]

    # Nodes, and the rules that depend on them alone.

    def _node(self, index: int) -> Json:
        dice, name = self.dice, f"{self.name}-n{index}"
        labels = {"cluster": self.name, "speed": dice.one("1", "2", "3")}
        for key, value in (("zone", dice.one("a", "b")), ("host", name)):
            if dice.chance(0.92):
                labels[self.key(key)] = value
        if dice.chance(0.85):
            labels["disk"] = dice.one("ssd", "hdd")
        if self._has("volumes", 0.9):
            labels[dice.one(ZONE, ZONE, OLD_ZONE)] = dice.one("a", "b")
        tight = self._has("nodes")
        made = node(name, dice.one(0, 2, 4), dice.one("2", "4") if tight else "64", "16Gi", labels)
        offers = {f"{PIN}{index}": "100", "ephemeral-storage": dice.one("10Gi", "40Gi")}
        if tight:
            offers |= {"pods": dice.one("2", "110", "110"), "test.io/widget": dice.one("0", "2")}
        for amounts in ("capacity", "allocatable"):
            made["status"][amounts] |= offers
        effects = ("NoSchedule", "NoExecute", "PreferNoSchedule")
        taints = [
            {"key": key, "value": dice.one("x", "y"), "effect": dice.choice(effects)}
            for key in ("noisy", "private")
            if self._has("nodes", 0.2) or self._has("spread", 0.15)
        ]
        return made | {"spec": {"taints": taints, "unschedulable": self._has("nodes", 0.2)}}

    def _node_term(self) -> Json:
        dice = self.dice

        def expression() -> Json:
            return dice.one(
                {
                    "key": "disk",
                    "operator": dice.one("In", "NotIn"),
                    "values": dice.some("ssd", "hdd"),
                },
                {"key": "disk", "operator": dice.one("Exists", "DoesNotExist")},
                {"key": "speed", "operator": dice.one("Gt", "Lt"), "values": ["2"]},
            )

        if dice.chance(0.2):
            operator, name = dice.one("In", "NotIn"), self._any_node()
            return {
                "matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]
            }
        return {"matchExpressions": [expression() for _ in range(dice.one(0, 1, 1, 1, 1, 2))]}

    def _toleration(self) -> Json:
        dice = self.dice
        key = dice.one("noisy", "private", "node.kubernetes.io/unschedulable")
        effect = {"effect": dice.one("", "", "NoSchedule", "NoExecute")}
        return effect | dice.one(
            {"key": key, "value": dice.one("x", "y")},
            {"key": key, "operator": "Exists"},
            {"operator": "Exists"},
        )

    def _container(self, name: str) -> Json:
        dice = self.dice
        made: Json = {"name": name, "image": "work"}
        if self._has("nodes", 0.5):
            made["resources"] = {
                "limits": {r: dice.choice(RESOURCES[r]) for r in dice.some(*RESOURCES)}
            }
        if self._has("nodes", 0.75):
            address = dice.one("", "0.0.0.0", "127.0.0.1", "127.0.0.2")
            port = {"containerPort": 80, "hostPort": 8080, "hostIP": address}
            made["ports"] = [port | {"protocol": dice.one("TCP", "TCP", "UDP")}]
        return made

    # Rules between pods.

    def _app(self) -> str:
        return _APPS[0] if self._has("spread", 0.7) else self.dice.choice(_APPS)

    def _pod_selector(self) -> Json:
        dice, key = self.dice, self.key("app")
        if dice.chance(0.05):
            return dice.one({}, {"labelSelector": {}})
        expression = dice.one(
            {"key": key, "operator": dice.one("In", "NotIn"), "values": dice.some(*_APPS)},
            {"key": key, "operator": "Exists"},
        )
        by_label = {"matchLabels": {key: self._app()}}
        return {"labelSelector": dice.one(by_label, {"matchExpressions": [expression]})}

    def _topology_key(self) -> str:
        return self.key(self.dice.one("zone", "host"))

    def _pod_terms(self) -> Json:
        dice, terms = self.dice, []
        for _ in range(dice.one(1, 1, 2)):
            term = self._pod_selector() | {"topologyKey": self._topology_key()}
            if dice.chance(0.25):
                term["namespaces"] = dice.some(*NAMESPACES)
            if dice.chance(0.25):
                by_tier = {"matchLabels": {"tier": dice.one("front", "back")}}
                term["namespaceSelector"] = dice.one({}, by_tier, by_tier)
            if "labelSelector" in term and dice.chance(0.35):
                term[dice.one("matchLabelKeys", "mismatchLabelKeys")] = ["version"]
            terms.append(term)
        return {REQUIRED: terms}

    def _spread(self, key: str) -> Json:
        dice = self.dice
        made = self._pod_selector() | {"topologyKey": key, "maxSkew": dice.one(1, 1, 1, 2)}
        if "labelSelector" in made and dice.chance(0.3):
            made["matchLabelKeys"] = ["version"]
        if dice.chance(0.6):
            made["nodeAffinityPolicy"] = dice.one("Honor", "Ignore", "Ignore")
        if dice.chance(0.6):
            made["nodeTaintsPolicy"] = dice.one("Honor", "Honor", "Honor", "Ignore")
        if dice.chance(0.1):
            return made | {"whenUnsatisfiable": "ScheduleAnyway"}
        if dice.chance(0.2):
            made["minDomains"] = dice.one(2, 3, 4)
        return made | {"whenUnsatisfiable": "DoNotSchedule"}

    # Volumes. Their pods all live in one namespace.

    def _reach(self) -> Json | None:
        dice = self.dice
        zone, host = {ZONE: dice.some("a", "b")}, {"kubernetes.io/hostname": [self._any_node()]}
        return dice.one(None, None, zone, host)

    def _add_storage(self) -> None:
        dice = self.dice
        for each in self.nodes:
            limits = {self.driver: dice.one(None, 1, 1, 2), "ebs.csi.aws.com": dice.one(0, 1, 9)}
            self.objects.append(csi_node(each["metadata"]["name"], limits))
        for i in range(4):
            name = f"{self.name}-bound{i}"
            zones = {dice.one(ZONE, OLD_ZONE): dice.one("a", "b", "c", "b__c")}
            self.objects += bound_pair(
                name,
                namespace="red",
                mode=dice.one("ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"),
                driver=self.driver,
                reach=self._reach(),
                labels=zones if dice.chance(0.4) else {},
            )
            self.claims.append(name)
            if dice.chance(0.4):
                self.objects.append(attachment(name, self._any_node(), self.driver))

    def _inline_disk(self) -> Json:
        dice = self.dice
        shared = {"readOnly": dice.chance(0.4)}
        monitors = dice.some("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3")
        target = {"targetPortal": "127.0.0.1:1", "iqn": "iqn.2024-01.test:disk", "lun": 0}
        kinds = [
            {"iscsi": shared | target},
            {"rbd": shared | {"monitors": monitors, "image": "disk"}},
            {"gcePersistentDisk": shared | {"pdName": "disk"}},
            {"awsElasticBlockStore": shared | {"volumeID": dice.one("vol-1", "vol-1", "vol-2")}},
        ]
        return {"name": "inline"} | kinds[self.seed // len(_THEMES) % len(kinds)]

    def _unusable_claim(self, name: str) -> Json:
        """One that is missing, is being deleted, or waits for a controller."""
        doomed = bound_pair(name, namespace="red")
        doomed[1]["metadata"] |= DOOMED
        self.objects += self.dice.one([], doomed, [claim(name, "", namespace="red")])
        return mounting(name)

    def _class_and_disks(self, name: str) -> None:
        dice, driver = self.dice, self.dice.one(None, self.driver, self.driver)
        allowed = {ZONE: [dice.one("a", "b")]} if driver and dice.chance(0.5) else None
        rules = storage_class(name, driver, allowed=allowed)
        # So that the simulator makes no volume either.
        rules["metadata"]["annotations"] = {"allot.scheduler/provision-time": "1h"}
        self.objects.append(rules)
        if driver and dice.chance(0.6):
            self.objects.append(csi_driver(driver))
            for zone in dice.some("a", "b"):
                amounts = dice.one(("1Gi", None), ("9Gi", None), ("9Gi", "1Gi"))
                self.objects.append(capacity(f"{name}-{zone}", name, {ZONE: zone}, *amounts))
        for i in range(dice.one(0, 0, 1) if driver else dice.randint(1, 3)):
            made = volume(
                f"{name}-{i}",
                name,
                size=dice.one("1Gi", "3Gi", "8Gi"),
                mode=dice.one(*["ReadWriteOnce"] * 5, "ReadWriteMany"),
                reach=self._reach(),
                labels={"grade": dice.one("gold", "tin")},
            )
            made["spec"]["volumeMode"] = dice.one(*["Filesystem"] * 7, "Block")
            self.objects.append(made)

    def _unbound_claims(self, name: str) -> list[Json]:
        dice, volumes = self.dice, []
        self._class_and_disks(name)
        for i in range(dice.one(1, 2)):
            made = claim(f"{name}-{i}", name, dice.one("1Gi", "2Gi", "4Gi"), namespace="red")
            if dice.chance(0.2):
                made["spec"]["selector"] = {"matchLabels": {"grade": "gold"}}
            if dice.chance(0.25):
                volumes.append(ephemeral(f"own{i}", made))
                continue
            # Only a second claim, so that there is always one for the scheduler to mark.
            if i and dice.chance(0.6):
                made["metadata"]["annotations"] = {SELECTED_NODE: self._any_node()}
            self.objects.append(made)
            volumes.append(mounting(f"{name}-{i}"))
        return volumes

    # Pods.

    def _pod(self, name: str) -> Json:
        dice = self.dice
        abroad = self.theme != "volumes" and dice.chance(0.4 if self.theme == "affinity" else 0.1)
        made = pod(name, 0, namespace=dice.one("green", "blue") if abroad else "red")
        labels = {self.key("app"): self._app(), "version": dice.one("1", "2")}
        made["metadata"]["labels"] = {k: v for k, v in labels.items() if dice.chance(0.9)}
        spec = made["spec"]
        spec |= {"containers": [self._container("main")], "affinity": {}, "volumes": []}
        spec["terminationGracePeriodSeconds"] = 3600
        if self._has("nodes", 0.4):
            sidecar = self._container("sidecar") | {"restartPolicy": "Always"}
            spec["initContainers"] = dice.some(sidecar, self._container("setup"))
            # A pod may not ask for one port twice.
            if "ports" in sidecar:
                spec["containers"][0].pop("ports", None)
        if self._has("affinity", 0.35):
            spec["affinity"]["podAntiAffinity"] = self._pod_terms()
        if not abroad and self._has("volumes", 0.6):
            spec["volumes"] += map(mounting, dice.some(*self.claims)[: dice.one(1, 1, 2)])
        if self._has("volumes", 0.4):
            spec["volumes"].append(self._inline_disk())
        return made

    def _resident(self, index: int) -> Json:
        dice, made = self.dice, self._pod(f"{self.name}-resident{index}")
        # Mostly where a scheduler would have put it, which leaves tainted domains the emptiest.
        clean = [each for each in self.nodes if not each["spec"]["taints"]]
        home = dice.choice(clean if clean and dice.chance(0.7) else self.nodes)
        made["spec"]["nodeName"] = home["metadata"]["name"]
        made["spec"]["schedulerName"] = dice.one("allot", "another", "another")
        if dice.chance(0.25):
            made["metadata"] |= DOOMED
        return made

    def _probe(self, number: int) -> Json:
        dice, name = self.dice, f"{self.name}-round{number}-{SIDE}"
        made = self._pod(name)
        spec = made["spec"]
        spec["nodeSelector"] = {"cluster": self.name}
        index = dice.randrange(len(self.nodes))
        # With only one node to ask about, a wrong answer is not hidden by another node.
        if self._has("spread", 0.6) or dice.chance(0.15):
            limits = spec["containers"][0].setdefault("resources", {"limits": {}})["limits"]
            limits[f"{PIN}{index}"] = "1"
        if self._has("spread", 0.5) or self._has("nodes", 0.15):
            spec["nodeSelector"]["disk"] = self.nodes[index]["metadata"]["labels"].get(
                "disk", "ssd"
            )
        if self._has("nodes", 0.3) or self._has("spread", 0.1):
            terms = [self._node_term() for _ in range(dice.one(1, 2))]
            spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if self._has("nodes", 0.6) or self._has("spread", 0.2):
            spec["tolerations"] = [self._toleration() for _ in range(dice.one(1, 2))]
        if self._has("affinity", 0.5):
            spec["affinity"]["podAffinity"] = self._pod_terms()
        if self._has("spread", 0.95):
            keys = dice.some(self.key("zone"), self.key("host"))
            spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]
        if made["metadata"]["namespace"] != "red":
            return made
        # Nothing binds these claims, so a pod that has them must be the last of its cluster.
        if number == ROUNDS - 1 and (self._has("volumes") or dice.chance(0.7)):
            plain = self.theme != "all" and dice.chance(0.8)
            for rule in ("affinity", "topologySpreadConstraints", "volumes") if plain else ():
                spec.pop(rule, None)
            spec["volumes"] = spec.get("volumes", []) + self._unbound_claims(name)
        elif self._has("volumes", 0.06):
            spec["volumes"].append(self._unusable_claim(f"{self.name}-unusable{number}"))
        return made
