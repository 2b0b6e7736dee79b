"""Clusters and changes, drawn from a seed. Nothing here uses the planner."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
CASE_LABEL = "lab.example/case"
GPU = "lab.example/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

CLUSTER_KINDS = ("Node", "PersistentVolume", "StorageClass", "RuntimeClass")

MOST_ZONES = 3
RULES = ["none"] * 10 + ["pool", "affinity", "apart", "apart", "port", "spread", "gpu", "volume", "init", "sidecar"]
# What the planner models besides: pod affinity to another app, by node or zone, or to the app itself; a generic
# ephemeral volume; a numeric selector; a runtime's overhead.
RARE_RULES = ["beside", "near", "together", "ephemeral", "numeric", "runtime"]
# What it can only doubt: a label of gang scheduling, which the default scheduler ignores, and an operator's budget.
DOUBTFUL_RULES = ["gang", "operator"]
OVERHEAD = 50
CPU_REQUESTS = (100, 150, 200, 250, 300, 400, 500, 500, 750, 1000, 1000, 1500, 2000)


@dataclass(frozen=True)
class Size:
    prefix: str
    nodes: tuple[int, int]
    most_apps: int
    most_replicas: int
    most_pods: int
    cpu_requests: tuple[int, ...]
    max_unavailable: tuple[int, ...]
    fullness: dict[tuple[float, float], int]  # Ranges, and their weights in the draw.
    unusual: bool = False  # With the rare rules, at most two apps in doubt, and pods in the middle of a resize.
    impossible_budgets: float = 0.02  # Their share. A single one settles the verdict.


SMALL = Size("c", (3, 6), 40, 5, 36, CPU_REQUESTS, (1, 1, 2, 3), {(0.9, 1.1): 55, (0.5, 0.9): 35, (1.1, 1.4): 10})
# Above 100 nodes the planner places pods in another way. Most of these fit by their totals, so that it has to.
LARGE = Size("l", (104, 120), 200, 24, 900, CPU_REQUESTS[3:], (10, 20, 30), {(0.9, 1.02): 50, (0.7, 0.9): 50})
UNUSUAL = replace(SMALL, prefix="u", fullness={(0.9, 1.1): 30, (0.4, 0.9): 70}, unusual=True)
MEDIUM = Size(
    "m",
    (30, 100),
    120,
    12,
    400,
    CPU_REQUESTS[3:],
    (10, 15, 25),
    {(0.9, 1.1): 35, (0.4, 0.9): 65},
    unusual=True,
    impossible_budgets=0.001,
)


@dataclass(eq=False)
class Machine:
    name: str
    cpu: int
    cpu_after: int | None  # None for a node that is not a target.
    memory: int  # MiB
    zone: str
    pool: str
    gpus: int = 0
    tainted: bool = False
    agent_cpu: int = 0  # Of a pod that stays.
    agent_shrinks: bool = False  # Its spec asks for half of that already, and its status still for all.
    replicas: list["App"] = field(default_factory=list, repr=False)

    @property
    def requested(self) -> int:
        return self.agent_cpu + sum(app.cpu for app in self.replicas)

    @property
    def final_cpu(self) -> int:
        return self.cpu if self.cpu_after is None else self.cpu_after


@dataclass
class App:
    name: str
    cpu: int
    memory: int
    rule: str
    tolerant: bool
    homes: list[Machine | None] = field(default_factory=list)  # None for a replica that is Pending.
    budget: dict | None = None
    company: "App | None" = None  # For its required pod affinity.


@dataclass
class Case:
    name: str
    machines: list[Machine]
    apps: list[App]
    max_unavailable: int

    @property
    def fullness(self) -> float:
        """CPU requests of the running pods, as a share of what is allocatable after the change."""
        return self.requested() / sum(machine.final_cpu for machine in self.machines)

    def has(self, rule: str) -> bool:
        return any(app.rule == rule for app in self.apps)

    def requested(self) -> int:
        return sum(machine.requested for machine in self.machines)


def draw(seed: int, number: int, size: Size = SMALL) -> Case:
    chance = random.Random(f"{seed}/{number}")
    low, high = chance.choices(list(size.fullness), list(size.fullness.values()))[0]
    while True:
        case = _draw(chance, f"{size.prefix}{seed}-{number}", size, chance.uniform(low, high))
        if low <= case.fullness <= high:
            return case


def _draw(chance: random.Random, name: str, size: Size, fullness: float) -> Case:
    case = Case(name, _machines(chance, name, size), [], chance.choice(size.max_unavailable))
    wanted = fullness * sum(machine.final_cpu for machine in case.machines)
    largest = min(machine.final_cpu - machine.agent_cpu for machine in case.machines)
    for _ in range(size.most_apps):
        missing = wanted - case.requested()
        sizes = [cpu for cpu in size.cpu_requests if cpu <= min(missing, largest)]
        if not sizes or sum(len(app.homes) for app in case.apps) >= size.most_pods:
            break
        cpu = chance.choice(sizes)
        memory = max(64, int(cpu * chance.choice([0.5, 1, 2, 2, 4])))
        app = App(f"{name}-a{len(case.apps)}", cpu, memory, chance.choice(_rules(case, size)), chance.random() < 0.5)
        if app.rule in ("beside", "near", "together"):
            app.company = chance.choice(case.apps) if case.apps and app.rule != "together" else app
        case.apps.append(app)
        for _ in range(1 if app.rule == "volume" else min(chance.randint(1, size.most_replicas), int(missing // cpu))):
            if homes := [machine for machine in case.machines if _may_run(case, app, machine)]:
                home = max(homes, key=lambda each: 1 - each.requested / each.cpu + chance.random() / 2)
                app.homes.append(home)
                home.replicas.append(app)
        if not app.homes:
            case.apps.pop()
        elif app.rule == "operator":
            app.budget = {"minAvailable": len(app.homes)}
        elif chance.random() < 0.35:
            app.budget = _budget(chance, len(app.homes), size)
    if chance.random() < 0.1:
        too_large = max(machine.cpu - machine.requested for machine in case.machines) + 100
        case.apps.append(App(f"{name}-pending", too_large, 128, "none", True, [None]))
    return case


def _rules(case: Case, size: Size) -> list[str]:
    if not size.unusual:
        return RULES
    in_doubt = sum(app.rule in DOUBTFUL_RULES for app in case.apps)
    return RULES + RARE_RULES + DOUBTFUL_RULES * (in_doubt < 2)


def _machines(chance: random.Random, name: str, size: Size) -> list[Machine]:
    sizes = chance.choice([[2], [4], [4], [2, 4], [4, 8]])
    zones, agent_cpu = chance.choice(range(1, MOST_ZONES + 1)), chance.choice([0, 100, 200])
    change = chance.choice(["smt", "smt", "reserve", "reserve", "reserve", "restart", "release"])
    more_reserved = chance.choice([250, 500, 1000])
    machines = []
    for number in range(chance.randint(*size.nodes)):
        cpus = chance.choice(sizes)
        cpu = 1000 * cpus - 250
        after = {"smt": 500 * cpus - 250, "reserve": cpu - more_reserved, "restart": cpu, "release": cpu + 150}[change]
        machines.append(
            Machine(
                name=f"{name}-n{number}",
                cpu=cpu,
                cpu_after=after if number < 2 or chance.random() < 0.9 else None,
                memory=cpus * chance.choice([3072, 4096]),
                zone=f"zone-{number % zones}",
                pool=chance.choice(["blue", "blue", "green"]),
                gpus=chance.choice([0, 2]),
                tainted=number > 1 and chance.random() < 0.07,
                agent_cpu=agent_cpu,
                agent_shrinks=size.unusual and chance.random() < 0.3,
            )
        )
    return machines


def _budget(chance: random.Random, replicas: int, size: Size) -> dict | None:
    if chance.random() < size.impossible_budgets:
        return {"minAvailable": replicas}
    choices = [{"maxUnavailable": 1}, {"maxUnavailable": "50%"}]
    return chance.choice(choices + [{"minAvailable": 1}, {"minAvailable": replicas - 1}] * (replicas > 1))


def _may_run(case: Case, app: App, machine: Machine) -> bool:
    neighbours = machine.replicas
    in_zone = Counter(home.zone for home in app.homes if home)
    zones = {each.zone for each in case.machines[:MOST_ZONES]}  # Machines take the zones in turn.
    company = app.company.homes if app.company else []
    is_first = app.company is app and not company
    in_its_zone = is_first or any(home.zone == machine.zone for home in company)
    allowed = {
        "beside": is_first or machine in company,
        "near": in_its_zone,
        "together": in_its_zone,
        "ephemeral": machine.zone != "zone-2",
        "numeric": machine.memory > 8000,
        "pool": machine.pool == "blue",
        "affinity": machine.zone != "zone-1",
        "apart": machine not in app.homes,
        "port": not any(each.rule == "port" for each in neighbours),
        "spread": in_zone[machine.zone] == min(in_zone[zone] for zone in zones),
        "gpu": sum(each.rule == "gpu" for each in neighbours) < machine.gpus,
    }
    return (
        allowed.get(app.rule, True)
        and (app.tolerant or not machine.tainted)
        and machine.requested + app.cpu <= machine.cpu
        and sum(each.memory for each in neighbours) + app.memory + 64 <= machine.memory
    )


def manifests(case: Case, namespace: str, labels: dict[str, str]) -> list[dict]:
    """In the order to create them: ReplicaSets come after the pods that they adopt."""
    labels = {**labels, CASE_LABEL: case.name}

    def manifest(api_version: str, kind: str, name: str, spec: dict, more: dict | None = None) -> dict:
        place = {} if kind in CLUSTER_KINDS else {"namespace": namespace}
        metadata = {"name": name, **place, "labels": {**labels, **(more or {})}}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}

    def without_spec(api_version: str, kind: str, fields: dict) -> dict:
        return {**{key: value for key, value in manifest(api_version, kind, case.name, {}).items() if value}, **fields}

    zones = {"matchLabelExpressions": [{"key": ZONE, "values": ["zone-0", "zone-1"]}]}
    storage = {
        "provisioner": "lab.example/play",
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [zones],
    }
    runtime = {"handler": "never-run", "overhead": {"podFixed": {"cpu": f"{OVERHEAD}m"}}}
    found = [without_spec("storage.k8s.io/v1", "StorageClass", storage)] * case.has("ephemeral")
    found += [without_spec("node.k8s.io/v1", "RuntimeClass", runtime)] * case.has("runtime")
    for machine in case.machines:
        taints = [{"key": CASE_LABEL, "value": case.name, "effect": "NoSchedule"}]
        taints += [{"key": "dedicated", "effect": "NoSchedule"}] * machine.tainted
        own = {HOSTNAME: machine.name, ZONE: machine.zone, "pool": machine.pool, "memory": str(machine.memory)}
        amounts = {"cpu": f"{machine.cpu}m", "memory": f"{machine.memory}Mi", "pods": "110", GPU: str(machine.gpus)}
        status = {"allocatable": amounts, "capacity": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
        found.append({**manifest("v1", "Node", machine.name, {"taints": taints}, own), "status": status})
        if machine.agent_cpu:
            spec = _pod_spec(case, App("agent", machine.agent_cpu // (1 + machine.agent_shrinks), 64, "none", True))
            agent = manifest("v1", "Pod", f"{machine.name}-agent", {**spec, "nodeName": machine.name})
            agent["metadata"]["annotations"] = {"kubernetes.io/config.mirror": machine.name}
            if machine.agent_shrinks:
                granted = {"cpu": f"{machine.agent_cpu}m", "memory": "64Mi"}
                running = {"name": "main", "image": "never-run", "state": {"running": {}}, "ready": True}
                running.update(allocatedResources=granted, resources={"requests": granted})
                agent["status"] = {"containerStatuses": [running]}
            found.append(agent)
    for app in case.apps:
        spec, own = _pod_spec(case, app), {"app": app.name}
        if app.rule == "gang":
            own["scheduling.x-k8s.io/pod-group"] = app.name
        if app.rule == "volume":
            claim, volume = _volume_specs(app, namespace)
            found.append(manifest("v1", "PersistentVolume", app.name, volume))
            found.append(manifest("v1", "PersistentVolumeClaim", app.name, claim))
        for number, home in enumerate(app.homes):
            if home:
                found.append(manifest("v1", "Pod", f"{app.name}-{number}", {**spec, "nodeName": home.name}, own))
        template = {"metadata": {"labels": {**labels, **own}}, "spec": spec}
        replicas = {"replicas": len(app.homes), "selector": {"matchLabels": own}, "template": template}
        found.append(manifest("apps/v1", "ReplicaSet", app.name, replicas))
        if app.budget:
            budget = {"selector": {"matchLabels": own}, **app.budget}
            found.append(manifest("policy/v1", "PodDisruptionBudget", app.name, budget))
            if app.rule == "operator":
                owner = {"apiVersion": "lab.example/v1", "kind": "Database", "name": app.name, "uid": app.name}
                found[-1]["metadata"]["ownerReferences"] = [owner]
    return sorted(found, key=lambda each: (each["kind"] == "PodDisruptionBudget", each["kind"] == "ReplicaSet"))


def _pod_spec(case: Case, app: App) -> dict:
    def container(name: str, cpu: int, **more: object) -> dict:
        memory = {"memory": f"{app.memory}Mi"} if name == "main" else {}
        return {"name": name, "image": "never-run", "resources": {"requests": {"cpu": f"{cpu}m", **memory}}, **more}

    main, own = container("main", app.cpu), {"matchLabels": {"app": app.name}}
    spec = {
        "containers": [main],
        "nodeSelector": {CASE_LABEL: case.name},
        "tolerations": [{"key": key, "operator": "Exists"} for key in [CASE_LABEL] + ["dedicated"] * app.tolerant],
        "terminationGracePeriodSeconds": 0,
    }
    match app.rule:
        case "pool":
            spec["nodeSelector"]["pool"] = "blue"
        case "affinity":
            term = {"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["zone-1"]}]}
            spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        case "apart":
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": own}]}}
        case "port":
            main["ports"] = [{"containerPort": 80, "hostPort": 80}]
        case "spread":
            rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}
            spec["topologySpreadConstraints"] = [rule]
        case "gpu":
            main["resources"]["limits"] = {GPU: "1"}
        case "volume":
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": app.name}}]
        case "beside" | "near" | "together":
            term = {"labelSelector": {"matchLabels": {"app": app.company.name}}}
            term["topologyKey"] = HOSTNAME if app.rule == "beside" else ZONE
            spec["affinity"] = {"podAffinity": {REQUIRED: [term]}}
        case "ephemeral":
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            template = {
                "metadata": {"labels": {CASE_LABEL: case.name}},
                "spec": {**claim, "storageClassName": case.name},
            }
            spec["volumes"] = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]
        case "numeric":
            term = {"matchExpressions": [{"key": "memory", "operator": "Gt", "values": ["8000"]}]}
            spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        case "runtime":
            spec.update(containers=[container("main", app.cpu - OVERHEAD)], runtimeClassName=case.name)
        case "init":
            spec.update(containers=[container("main", app.cpu // 2)], initContainers=[container("init", app.cpu)])
        case "sidecar":
            sidecar = container("sidecar", 50, restartPolicy="Always")
            spec.update(containers=[container("main", app.cpu - 50)], initContainers=[sidecar])
    return spec


def _volume_specs(app: App, namespace: str) -> tuple[dict, dict]:
    common, size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}, {"storage": "1Gi"}
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [app.homes[0].name]}]}
    volume = {
        "capacity": size,
        "local": {"path": "/never-mounted"},
        "claimRef": {"namespace": namespace, "name": app.name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return {**common, "resources": {"requests": size}, "volumeName": app.name}, {**common, **volume}
