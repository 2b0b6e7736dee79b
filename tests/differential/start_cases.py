"""Draws kubelet starts at random: mostly plausible ones, each with a few chances to go wrong."""

import json
import random
import uuid

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.checkpoint import cpu_checksum
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import format_cpuset
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.flags import FLAG_OF_FIELD, flag_values
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.memory_checkpoint import (
    memory_checksum,
    read_memory_state,
)

MIB = 2**20
CPU_OPTIONS = {
    "full-pcpus-only": 22,
    "distribute-cpus-across-numa": 23,
    "align-by-socket": 25,
    "distribute-cpus-across-cores": 31,
    "strict-cpu-reservation": 32,
    "prefer-align-cpus-by-uncorecache": 32,
}
GATES = (
    "CPUManager",
    "CPUManagerPolicyOptions",
    "CPUManagerPolicyAlphaOptions",
    "CPUManagerPolicyBetaOptions",
    "TopologyManager",
    "TopologyManagerPolicyOptions",
    "TopologyManagerPolicyAlphaOptions",
    "TopologyManagerPolicyBetaOptions",
    "MemoryManager",
)
ODD_FIELDS = (
    {"cpuManagerPolicy": "Static"},
    {"cpuManagerPolicy": ""},
    {"cpuManagerPolicy": None},
    {"CPUManagerPolicy": "static"},
    {"reservedCpus": "0"},
    {"reservedSystemCpus": "0"},
    {"reservedSystemCPUs": 0},
    {"reservedSystemCPUs": ""},
    {"reservedSystemCPUs": None},
    {"reservedSystemCPUs": "0, 1"},
    {"reservedSystemCPUs": "1-0"},
    {"reservedSystemCPUs": "0,1-0"},
    {"reservedSystemCPUs": "0,"},
    {"kubeReserved": {"cpu": 1}},
    {"kubeReserved": {"cpu": None}},
    {"kubeReserved": {"cpu": "-1"}},
    {"kubeReserved": {"cpu": "one"}},
    {"kubeReserved": {"cpu": "0.0004"}},
    {"kubeReserved": {"cpu": "1.0004"}},
    {"kubeReserved": {"gpu": "1"}},
    {"kubeReserved": {"pid": "100", "ephemeral-storage": "1Mi"}},
    {"kubeReserved": {}},
    {"kubeReserved": None},
    {"systemReserved": {"memory": "1Pi"}},
    {"systemReserved": {"memory": "1GB"}},
    {"kubeReservedCgroup": "/kube"},
    {"cpuManagerPolicyOptions": {}},
    {"cpuManagerPolicyOptions": None},
    {"cpuManagerPolicyOptions": {"full-pcpus-only": True}},
    {"cpuManagerPolicyOptions": {"full-pcpus-only": "yes"}},
    {"cpuManagerPolicyOptions": {"full-pcpus-only": None}},
    {"cpuManagerReconcilePeriod": "5s"},
    {"cpuManagerReconcilePeriod": 5},
    {"cpuManagerReconcilePeriod": "5"},
    {"topologyManagerPolicy": "strict"},
    {"topologyManagerScope": "pod"},
    {"topologyManagerScope": "node"},
    {"topologyManagerPolicyOptions": {"prefer-closest": "true"}},
    {"memoryManagerPolicy": "static"},
    {"reservedMemory": [{"numaNode": 0, "limits": {"memory": "0"}}]},
    {"reservedMemory": [{"numaNode": 0, "limits": {"cpu": "1"}}]},
    {"reservedMemory": [{"numaNode": 40, "limits": {"memory": "100Mi"}}]},
    {"reservedMemory": [{"numaNode": 0, "limits": {"memory": "50Mi"}}] * 2},
    {"reservedMemory": [{"limits": {"memory": 100 * MIB}}]},
    {"reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi", "hugepages-2Mi": "2Mi"}}]},
    {"evictionHard": {"nodefs.available": "1%"}},
    {"evictionHard": {"nodefs.available": "1%"}, "mergeDefaultEvictionSettings": True},
    {"evictionHard": {}},
    {"evictionHard": None},
    {"evictionHard": {"memory.available": "0"}},
    {"featureGates": {"CPUManagerPolicyAlphaOptions": "true"}},
    {"featureGates": {"CpuManager": True}},
    {"featureGates": {"SidecarContainers": False}},
    {"featureGates": {"PodLevelResources": True}},
    {"enforceNodeAllocatable": ["kube-reserved"]},
    {"enforceNodeAllocatable": "pods"},
    {"cgroupsPerQOS": False, "enforceNodeAllocatable": ["none"]},
    {"cgroupsPerQOS": False, "enforceNodeAllocatable": ["pods"]},
)
ODD_FLAGS = (
    ["\N{EN DASH}cpu-manager-policy=static"],
    ["-cpu-manager-policy=static"],
    ["--cpu-manager-polcy=static"],
    ['--cpu-manager-policy="static"'],
    ["--cpu-manager-policy="],
    ["--cpu_manager_policy", "static"],
    ["--cpu-manager-policy=none", "--cpu-manager-policy=static"],
    ["--cpu-manager-policy-options=full-pcpus-only=true,align-by-socket=false"],
    ["--cpu-manager-policy-options="],
    ["--cpu-manager-reconcile-period=5"],
    ["--topology-manager-policy-options=prefer-closest-numa-nodes=true,max-allowable-numa-nodes=9"],
    ["--kube-reserved="],
    ["--kube-reserved=cpu"],
    ["--kube-reserved=cpu=1", "--kube-reserved=memory=1Mi"],
    ["--kube-reserved=cpu=1,", "memory=1Mi"],
    ["--reserved-cpus="],
    ["--reserved-memory="],
    ["--reserved-memory=0:memory=60Mi;1:memory=40Mi"],
    ["--reserved-memory=memory=1Gi"],
    ["--eviction-hard="],
    ["--eviction-hard=memory.available<100Mi"],
    ["--experimental-allocatable-ignore-eviction"],
    ["--feature-gates=CPUManagerPolicyAlphaOptions=yes"],
    ["--cpu-manager=true"],
    ["--kube-reserved=cpu=300m", "--memory=700Mi"],
    ["--container-runtime=remote"],
    ["--logtostderr"],
    ["--iptables-drop-bit=15"],
    ["--register-schedulable"],
    ["--fail-swap-on=no"],
    ["--max-pods"],
)
ODD_DROP_INS = ("", "cpuManagerPolicy: static\n", "# nothing\n", {})
ODD_STATES = ("", "{}", "null", "[]", '{"policyName":"none","defaultCp', '{"policyName":"none","defaultCpuSet":"x"}')


class Cases:
    def __init__(self, seed: str, version: str) -> None:
        self.random = random.Random(seed)
        self.version = version
        self.minor = int(version.split(".")[1])

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw(self) -> dict:
        return self.picking() if self.chance(0.3) else self.anything()

    def picking(self) -> dict:
        """A valid configuration that leaves the choice of CPUs to the kubelet."""
        cpus = self.cpus()
        config = {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": str(self.random.randint(1, len(cpus)))}}
        known = [name for name, since in CPU_OPTIONS.items() if since <= self.minor]
        if self.minor >= 23 and self.chance(0.7):
            steering = self.random.choice([name for name in known if name.startswith(("distribute", "prefer"))])
            names = [steering, "full-pcpus-only"] if self.chance(0.3) else [steering]
            config["cpuManagerPolicyOptions"] = dict.fromkeys(names, "true")
            config["featureGates"] = {"CPUManagerPolicyAlphaOptions": True}
        return {"kubelet_version": self.version, "cpus": cpus, "config": config, "flags": [], "state": None}

    def anything(self) -> dict:
        cpus = self.cpus()
        memory = {numa: self.random.choice((2048, 4096)) * MIB for numa in sorted({cpu[3] for cpu in cpus})}
        settings = self.cpu_settings(cpus) | self.topology_settings()
        settings |= self.memory_settings(settings, memory)
        case = {"kubelet_version": self.version, "cpus": cpus, "numa_memory": memory, **self.spread(settings)}
        case["state"] = self.cpu_state(cpus, settings) if self.chance(0.6) else None
        case["memory_state"] = self.memory_state(memory, settings) if self.chance(0.5) else None
        self.add_oddity(case)
        return case

    def cpus(self) -> list[list[int]]:
        choose = self.random.choice
        sockets, cores, threads = choose((1, 1, 2, 2, 2, 4)), choose((1, 2, 3, 4, 6, 8, 12)), choose((1, 2, 2, 2, 4))
        layout = choose(("socket", "socket", "socket", "one", "halves", "quarters", "pairs"))
        places = [(s, c, t) for s in range(sockets) for c in range(cores) for t in range(threads)]
        # Siblings side by side, siblings half the machine apart, or sockets taking turns.
        order = choose(((0, 1, 2), (2, 0, 1), (2, 1, 0)))
        places.sort(key=lambda place: [place[index] for index in order])
        parts = min({"halves": 2, "quarters": 4}.get(layout, 1), cores)
        rows = [
            [number, s, c, {"one": 0, "pairs": s // 2}.get(layout, s * parts + c * parts // cores)]
            for number, (s, c, _) in enumerate(places)
        ]
        if self.chance(0.15):
            # A hybrid processor: some cores have one thread.
            rows = [row for row, (_, c, t) in zip(rows, places, strict=True) if t == 0 or c < cores // 2]
            rows = [[number, *row[1:]] for number, row in enumerate(rows)]
        if self.chance(0.15):
            rows = [row for row in rows if row[0] == 0 or self.chance(0.8)]
        return rows

    def some(self, cpus: list[int], most: int) -> list[int]:
        return self.random.sample(cpus, self.random.randint(1, min(most, len(cpus))))

    def cpu_settings(self, cpus: list[list[int]]) -> dict:
        choose = self.random.choice
        settings: dict = {"cpuManagerPolicy": choose(("static", "static", "static", "none"))}
        for field in ("kubeReserved", "systemReserved"):
            if self.chance(0.6):
                settings[field] = {"cpu": choose(("0", "100m", "500m", "0.8", "1", "1500m", "2", "3"))}
        if self.chance(0.4):
            offline = [self.random.randint(0, len(cpus) + 1)] if self.chance(0.2) else []
            settings["reservedSystemCPUs"] = format_cpuset(self.some([cpu[0] for cpu in cpus], 3) + offline)
        if self.chance(0.35 if settings["cpuManagerPolicy"] == "static" else 0.1):
            known = [name for name, since in CPU_OPTIONS.items() if since <= self.minor or self.chance(0.1)]
            names = self.some(known or list(CPU_OPTIONS), 2)
            if self.minor >= 32 and self.chance(0.4):
                names = ["strict-cpu-reservation"]
            settings["cpuManagerPolicyOptions"] = {name: choose(("true", "true", "True", "false")) for name in names}
            if self.chance(0.8):
                gate = "CPUManagerPolicyAlphaOptions" if self.minor >= 23 else "CPUManagerPolicyOptions"
                settings["featureGates"] = {gate: True}
        if self.chance(0.15):
            settings.setdefault("featureGates", {})[choose(GATES)] = self.chance(0.5)
        return settings

    def topology_settings(self) -> dict:
        settings: dict = {}
        if self.chance(0.25):
            settings["topologyManagerPolicy"] = self.random.choice(("best-effort", "restricted", "single-numa-node"))
        if self.chance(0.3 if settings else 0.03):
            name, value = self.random.choice(
                [("prefer-closest-numa-nodes", "true"), *(("max-allowable-numa-nodes", n) for n in ("4", "8", "16"))]
            )
            settings["topologyManagerPolicyOptions"] = {name: value}
        return settings

    def memory_settings(self, settings: dict, memory: dict[int, int]) -> dict:
        if not self.chance(0.4):
            return {}
        kube = self.random.choice((0, 200, 1024))
        added: dict = {"memoryManagerPolicy": "Static"}
        if kube:
            added["kubeReserved"] = {**settings.get("kubeReserved", {}), "memory": f"{kube}Mi"}
        eviction = 100 * MIB
        if self.chance(0.3):
            total = sum(memory.values())
            # 5% in single precision, as the kubelet has it.
            shares = (("300Mi", 300 * MIB), ("25%", total // 4), ("5%", int(total * 0.05000000074505806)), ("0%", 0))
            threshold, eviction = self.random.choice(shares)
            added["evictionHard"] = {"memory.available": threshold}
        amount = kube * MIB + eviction + (MIB if self.chance(0.1) else 0)
        nodes = self.some(list(memory), 2)
        amounts = [amount] if len(nodes) == 1 else [amount // 2, amount - amount // 2]
        added["reservedMemory"] = [
            {"numaNode": numa, "limits": {"memory": str(size)}} for numa, size in zip(nodes, amounts, strict=True)
        ]
        if self.minor == 21:
            added["featureGates"] = {**settings.get("featureGates", {}), "MemoryManager": True}
        return added

    def spread(self, settings: dict) -> dict:
        """Each field goes to one source; sometimes a weaker source holds another value."""
        names = ["10-a.conf", "9-b.conf", "50.d/c.conf", "50.conf", "60.conf.bak"]
        with_drop_ins = self.chance(0.5 if self.minor >= 29 else 0.02)
        drop_ins: dict = {name: {} for name in self.some(names, 3)} if with_drop_ins else {}
        config: dict = {}
        flags = []
        for field, value in settings.items():
            if field in FLAG_OF_FIELD and self.chance(0.3):
                flags += [f"--{FLAG_OF_FIELD[field]}={text}" for text in flag_values(field, value)]
            else:
                self.random.choice([config, *drop_ins.values()])[field] = value
        rivals = {"cpuManagerPolicy": "none", "kubeReserved": {"cpu": "2"}, "systemReserved": {"memory": "64Mi"}}
        for field, value in rivals.items():
            if self.chance(0.12):
                self.random.choice([config, *drop_ins.values()]).setdefault(field, value)
        if drop_ins and self.minor >= 32:
            # The sandbox needs these, and here they bear on the start, so the model must see them.
            config |= {"cgroupsPerQOS": False, "enforceNodeAllocatable": [] if self.chance(0.1) else ["none"]}
        return {"config": config, "flags": flags, "drop_ins": drop_ins}

    def add_oddity(self, case: dict) -> None:
        choose = self.random.choice
        if self.chance(0.25):
            choose([case["config"], *case["drop_ins"].values()]).update(choose(ODD_FIELDS))
        elif self.chance(0.12):
            case["flags"] += choose(ODD_FLAGS)
        elif case["drop_ins"] and self.chance(0.08):
            case["drop_ins"]["70-odd.conf"] = choose(ODD_DROP_INS)
        elif self.chance(0.05):
            case[choose(("state", "memory_state"))] = choose(ODD_STATES)

    def cpu_state(self, cpus: list[list[int]], settings: dict) -> str:
        policy = settings["cpuManagerPolicy"] if self.chance(0.8) else self.random.choice(("none", "static"))
        state: dict = {"policyName": policy, "defaultCpuSet": ""}
        if policy == "static":
            shared = {cpu[0] for cpu in cpus}
            if self.chance(0.12):
                shared ^= {self.random.randint(1, len(cpus) + 1)}
            if "strict-cpu-reservation" in settings.get("cpuManagerPolicyOptions", {}) and self.chance(0.7):
                listed = settings.get("reservedSystemCPUs", "0").replace("-", ",")
                shared -= set(map(int, listed.split(",")))
            while shared and self.chance(0.35):
                pinned = self.some(sorted(shared), 3)
                state.setdefault("entries", {})[self.uid()] = {"app": format_cpuset(pinned)}
                shared -= set() if self.chance(0.1) else set(pinned)
            state["defaultCpuSet"] = format_cpuset(shared)
        layout = "v1" if "entries" not in state and self.chance(0.2) else "v2"
        return self.sealed(state, cpu_checksum(state, layout))

    def memory_state(self, memory: dict[int, int], settings: dict) -> str:
        policy = settings.get("memoryManagerPolicy", "None") if self.chance(0.85) else "Static"
        state: dict = {"policyName": policy, "machineState": {}}
        reserved = {item["numaNode"]: int(item["limits"]["memory"]) for item in settings.get("reservedMemory", [])}
        for numa, size in memory.items() if policy == "Static" else ():
            total = size + (MIB if self.chance(0.04) else 0)
            kept = reserved.get(numa, 0) + (MIB if self.chance(0.04) else 0)
            room = max(total - kept, 0)
            held = 64 * MIB if room and self.chance(0.3) else 0
            table = {"total": total, "systemReserved": kept, "allocatable": room, "reserved": held, "free": room - held}
            state["machineState"][str(numa)] = {
                "numberOfAssignments": int(bool(held)),
                "memoryMap": {"memory": table},
                "cells": [numa],
            }
            if held and self.chance(0.9):
                block = {"numaAffinity": [numa], "type": "memory", "size": held}
                state.setdefault("entries", {})[self.uid()] = {"app": [block]}
        return self.sealed(state, memory_checksum(read_memory_state(json.dumps(state))))

    def sealed(self, state: dict, checksum: int) -> str:
        if self.chance(0.95):
            state["checksum"] = checksum + self.chance(0.05)
        return json.dumps(state, indent=2 if self.chance(0.1) else None)

    def uid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128)))
