"""Draws nodes and the pods that arrive on them, at random: many tight fits, and every option that the version has."""

import copy
import random

from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict

from tests.differential.start_cases import CPU_OPTIONS

GIB = 2**30
START_KEYS = ("kubelet_version", "cpus", "numa_memory", "hugepages", "uncore_caches", "config", "state", "memory_state")
# Sockets, and NUMA nodes in all.
SHAPES = (
    (1, 1),
    (1, 2),
    (1, 4),
    (2, 1),
    (2, 2),
    (2, 2),
    (2, 2),
    (2, 4),
    (2, 4),
    (3, 3),
    (4, 2),
    (4, 4),
    (2, 6),
    (2, 8),
)


def starts(case: dict) -> bool:
    return start_verdict({key: case[key] for key in START_KEYS if key in case})["starts"] is True


class Cases:
    def __init__(self, seed: str, version: str) -> None:
        self.random = random.Random(seed)
        self.version = version
        self.minor = int(version.split(".")[1])
        self.machine = self._machine()
        self.numa_nodes = len(self.machine["numa_memory"])
        self._pods = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw(self, pods: int) -> dict:
        """A node whose kubelet starts, and its pods."""
        while not starts(case := {"kubelet_version": self.version, **self.machine, "config": self._config()}):
            pass
        return {**case, "pods": self.pods(case["config"], pods)}

    def after_restart(self, before: dict, states: dict) -> dict:
        """The same node without its pods: as it was, or with new settings and its state if that still goes."""
        node = {key: value for key, value in before.items() if key != "pods"}
        if self.chance(0.6):
            node["config"] = self.draw(0)["config"] if self.chance(0.5) else self._retuned(before["config"])
        for case in ({**node, **states}, node):
            if starts(case):
                return case
        return {**node, "config": before["config"], **states}

    def pods(self, config: dict, count: int) -> list[dict]:
        whole_cores = "full-pcpus-only" in config.get("cpuManagerPolicyOptions", {})
        return [self._pod(whole_cores) for _ in range(count)]

    def _machine(self) -> dict:
        sockets, nodes = self.random.choice(SHAPES)
        parts, threads = max(sockets, nodes), self.random.choice((1, 2, 2, 2, 2, 4))
        per_part = self.random.choice((3, 4, 6, 8, 10, 12) if parts * threads <= 8 else (2, 3, 4, 5))
        uneven, ids_repeat = self.chance(0.2), self.chance(0.1) and nodes >= sockets
        cores = []  # Each is its socket, core id, NUMA node, L3 cache and number of threads.
        for part in range(parts):
            for core in range(per_part - (uneven and self.chance(0.3))):
                core_id = core if ids_repeat else part * per_part + core
                size = 1 if uneven and self.chance(0.3) else threads
                cores.append(
                    (part * sockets // parts, core_id, part * nodes // parts, 2 * part + core * 2 // per_part, size)
                )
        numbering = self.random.choice(("siblings apart", "siblings apart", "siblings together", "sockets alternate"))
        if numbering == "sockets alternate":
            cores.sort(key=lambda core: core[1] % per_part)
        places = [(thread, index) for index, core in enumerate(cores) for thread in range(core[4])]
        if numbering != "siblings together":
            places.sort()
        machine = {
            "cpus": [[cpu, *cores[index][:3]] for cpu, (_, index) in enumerate(places)],
            "numa_memory": {str(numa): self.random.choice((16, 16, 16, 24)) * GIB for numa in range(nodes)},
        }
        if self.chance(0.1) and nodes < 8:
            machine["numa_memory"][str(nodes)] = 16 * GIB  # Memory without CPUs.
        if self.minor >= 32 and self.chance(0.6):
            caches: dict[int, list[str]] = {}
            for cpu, (_, index) in enumerate(places):
                caches.setdefault(cores[index][3], []).append(str(cpu))
            machine["uncore_caches"] = [",".join(caches[cache]) for cache in sorted(caches)]
        if self.chance(0.25):
            machine["hugepages"] = {
                numa: {"hugepages-2Mi": self.random.choice((0, 1, 2)) * GIB, "hugepages-1Gi": GIB}
                for numa in machine["numa_memory"]
            }
        ids = range(len(machine["numa_memory"]))
        apart = {frozenset((one, other)): self.random.choice((12, 21, 32)) for one in ids for other in ids}
        machine["numa_distances"] = [[10 if one == to else apart[frozenset((one, to))] for to in ids] for one in ids]
        return machine

    def _config(self) -> dict:
        config: dict = {"evictionHard": {"memory.available": "100Mi"}, "featureGates": {}}
        gates, cpus = config["featureGates"], len(self.machine["cpus"])
        if self.chance(0.5):
            reserved = self.random.sample(range(cpus), self.random.randint(1, max(1, cpus // 6)))
            config["reservedSystemCPUs"] = ",".join(map(str, sorted(reserved)))
        else:
            config["kubeReserved"] = {"cpu": self.random.choice(("100m", "500m", "1", "1500m", "2", "3"))}
        if self.chance(0.95):
            config["cpuManagerPolicy"] = "static"
            options = {name: "true" for name, since in CPU_OPTIONS.items() if self.minor >= since and self.chance(0.3)}
            if options:
                config["cpuManagerPolicyOptions"] = options
                gates["CPUManagerPolicyOptions" if self.minor == 22 else "CPUManagerPolicyAlphaOptions"] = True
        if self.chance(0.4):
            config["memoryManagerPolicy"] = "Static"
            config["systemReserved"] = {"memory": "924Mi"}
            nodes = self.random.sample(range(self.numa_nodes), min(self.numa_nodes, self.random.choice((1, 2))))
            config["reservedMemory"] = [{"numaNode": numa, "limits": {"memory": GIB // len(nodes)}} for numa in nodes]
            gates.update({"MemoryManager": True} if self.minor == 21 else {})
        if self.chance(0.05):
            config["maxPods"] = self.random.randint(3, 6)
        if self.minor >= 32 and self.chance(0.15):
            gates["PodLevelResources"] = self.minor < 34
        if 29 <= self.minor <= 32 and self.chance(0.04):
            gates["SidecarContainers"] = False
        return self._retuned(config)

    def _retuned(self, config: dict) -> dict:
        """With other settings of the topology manager."""
        config = copy.deepcopy(config)
        config["topologyManagerPolicy"] = self.random.choice(("none", "best-effort", "restricted", "single-numa-node"))
        config["topologyManagerScope"] = self.random.choice(("container", "container", "pod"))
        if self.minor >= 28 and self.chance(0.3):
            config["topologyManagerPolicyOptions"] = {"prefer-closest-numa-nodes": "true"}
        return config

    def _pod(self, whole_cores: bool) -> dict:
        self._pods += 1
        guaranteed = self.chance(0.85)
        spec: dict = {
            "containers": [
                self._container(f"app{number}", guaranteed, whole_cores)
                for number in range(self.random.choice((1, 1, 1, 2, 2, 3)))
            ]
        }
        for number in range(self.random.choice((0, 0, 0, 1, 1, 2, 3))):
            container = self._container(f"init{number}", guaranteed, whole_cores)
            if self.chance(0.4):
                container["restartPolicy"] = "Always"
            spec.setdefault("initContainers", []).append(container)
        if self.minor >= 29 and self.chance(0.06):
            self._add_pod_level(spec)
        return {"metadata": {"name": f"p{self._pods}"}, "spec": spec}

    def _add_pod_level(self, spec: dict) -> None:
        """Small containers under a budget that holds them, as the API server demands."""
        for container in spec["containers"] + spec.get("initContainers", []):
            own = {"cpu": self.random.choice(("1", "1", "500m")), "memory": "64Mi"}
            container["resources"] = self.random.choice(({}, {"limits": own}, {"limits": own}, {"requests": own}))
        budget = {"cpu": str(len(spec["containers"] + spec.get("initContainers", []))), "memory": "1Gi"}
        parts = self.random.choice((("requests", "limits"), ("requests", "limits"), ("limits",), ("requests",)))
        spec["resources"] = dict.fromkeys(parts, budget)

    def _container(self, name: str, guaranteed: bool, whole_cores: bool) -> dict:
        cpus = len(self.machine["cpus"])
        threads = cpus // len({tuple(row[1:]) for row in self.machine["cpus"]})
        per_node = max(cpus // self.numa_nodes, 2)
        count = self.random.randint(1, self.random.choice((2, 2, 2, 3, 4, per_node, per_node + 3, cpus * 2 // 3 + 1)))
        if whole_cores and self.chance(0.9):
            count = -(count // -threads) * threads
        limits = {
            "cpu": self.random.choice((f"{count}",) * 6 + (f"{count}000m", "300m", "1500m")),
            "memory": self.random.choice(("64Mi",) * 10 + ("1Gi", "1.5Gi", "4Gi", "6Gi", "9Gi", "14Gi", "20Gi")),
        }
        if self.chance(0.01):
            limits["memory"] = "0.1Gi"  # No whole number of bytes.
        if "hugepages" in self.machine and self.chance(0.3):
            limits.update(
                self.random.choice(({"hugepages-2Mi": "512Mi"}, {"hugepages-2Mi": "2Gi"}, {"hugepages-1Gi": "1Gi"}))
            )
        if guaranteed or self.chance(0.3):
            resources = {"limits": limits, **({"requests": limits} if self.chance(0.5) else {})}
        else:
            plain = {key: limits[key] for key in ("cpu", "memory")}
            resources = self.random.choice(({}, {"requests": plain}, {"requests": {"cpu": "100m"}, "limits": plain}))
        return {"name": name, "resources": resources}
