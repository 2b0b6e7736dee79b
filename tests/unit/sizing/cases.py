"""Nodes and variables drawn from a seed, and the plan for them. Real kubelets get the same cases."""

import json
import random
from dataclasses import dataclass

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import PREFIX, read_variables

from tests.unit import snapshots

GIB = 2**30
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}


def rows(sockets, cores, threads):
    """One NUMA node for each socket, numbered as on Intel servers."""
    places = [(socket, core, socket) for socket in range(sockets) for core in range(cores)] * threads
    return [[cpu, *place] for cpu, place in enumerate(places)]


def node(cpus, config=None, version="1.34.3", memory=None, huge_gib=None, **options):
    """`memory` is in bytes and `huge_gib` in pages of 1 GiB, both by NUMA node."""
    memory = memory or {row[3]: 16 * GIB for row in cpus}
    hardware = {
        "cpus": cpus,
        "uncore_caches": [[row[0], None] for row in cpus],
        "present": ",".join(str(row[0]) for row in cpus),
        "memory_bytes": sum(memory.values()),
        "numa": [
            {"id": numa, "memory_bytes": size, "pages": [[2**20, (huge_gib or {}).get(numa, 0)]]}
            for numa, size in memory.items()
        ],
    }
    files = {snapshots.CONFIG: json.dumps({**HEADER, **(config or {})}), snapshots.STATE: None}
    return snapshots.node(files, version, hardware=hardware, **options)


def wanted(**variables):
    return read_variables({PREFIX + name: value for name, value in variables.items()}).wanted


def plan(reading, **variables):
    return plan_change(reading, wanted(**variables))


def said(change, code):
    return " ".join(finding.message for finding in change.findings if finding.code == code)


@dataclass(frozen=True)
class Case:
    version: str
    cpus: list
    memory: dict
    huge_gib: dict
    config: dict
    variables: dict

    def plan(self):
        return plan(node(self.cpus, self.config, self.version, self.memory, self.huge_gib), **self.variables)


def draw(seed, version, for_sandbox=False):
    """A sandbox has no huge pages."""
    chance = random.Random(f"{seed}/{version}")
    cpus = _cpus(chance, most_cores=6 if for_sandbox else 40)
    numas = sorted({row[3] for row in cpus})
    if chance.random() < 0.2:
        numas.append(numas[-1] + 1)  # memory and no CPUs
    memory = {numa: chance.choice([8, 16, 64]) * GIB - chance.randrange(10**5) * 4096 for numa in numas}
    huge = {} if for_sandbox else {numa: chance.choice([0, 0, 2, 7]) for numa in numas}
    return Case(version, cpus, memory, huge, _config(chance), _variables(chance))


def _cpus(chance, most_cores):
    sockets, numas_per_socket = chance.choice([(1, 1), (1, 2), (2, 1), (2, 2)])
    size = chance.choice([1, 2, 3, 4, 4, most_cores // 2, most_cores])
    threads = chance.choice([[1], [2], [2], [2], [4], [2, 1]])  # the last is a hybrid
    cores = [
        ((socket, part * size + core, socket * numas_per_socket + part), threads[core * len(threads) // size])
        for socket in range(sockets)
        for part in range(numas_per_socket)
        for core in range(size)
    ]
    if chance.random() < 0.3:
        cores.sort(key=lambda core: core[0][1] % size)  # the NUMA nodes take turns
    if chance.random() < 0.5:
        places = [place for place, count in cores for _ in range(count)]
    else:
        places = [place for thread in range(4) for place, count in cores if thread < count]
    offline = chance.randrange(1, len(places)) if len(places) > 4 and chance.random() < 0.25 else None
    return [[cpu, *place] for cpu, place in enumerate(places) if cpu != offline]


def _some_of(chance, **choices):
    drawn = {name: chance.choice(values) for name, values in choices.items()}
    return {name: value for name, value in drawn.items() if value is not None}


def _config(chance):
    thresholds = [{"memory.available": amount} for amount in ("250Mi", "1.5Gi", "5%", "7.3%", "0%")]
    return _some_of(
        chance,
        kubeReserved=[None, None, {"cpu": "200m", "memory": "1G"}, {"cpu": "2500m"}],
        systemReserved=[None, None, {"memory": "1500Mi"}, {"cpu": "500m", "memory": "0.75Gi"}],
        evictionHard=[None, None, {"nodefs.available": "1%"}, *thresholds],
        reservedSystemCPUs=[None, None, None, "0"],
    )


def _variables(chance):
    if chance.random() < 0.25:
        return {
            "policy": "static",
            "reserved_cores_per_numa": chance.choice([1, 1, 2]),
            "reserved_memory": "auto",
            "settings": {"memoryManagerPolicy": "Static"},
        }
    reservation = [{}, {}, {}, {"reserved_cores_per_numa": 1}, {"reserved_cpus": "0"}, {"kube_reserved": "cpu=1"}]
    return {
        **_some_of(
            chance,
            profile=["pinned", "numa", "numa"],
            system_reserved=[None, None, "memory=777Mi"],
            settings=[None, None, None, {"topologyManagerPolicy": "best-effort"}, {"memoryManagerPolicy": "None"}],
        ),
        **chance.choice(reservation),
    }
