"""Which CPUs the kubelet reserves when it is given only a quantity."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations, cycle

from .go_sort import TooDeep, go_sorted
from .machine import Machine
from .topology import Topology

Cpus = frozenset[int]


def pick_reserved(machine: Machine, count: int, minor: int, options: Collection[str] = ()) -> Cpus | None:
    """`options` are the policy options that are on. None where the kubelet's choice cannot be foretold."""
    topology = machine.topology
    if minor < 22:
        return _pick_up_to_1_21(topology, count)
    if minor == 22:
        # It knows nothing of NUMA yet.
        machine = Machine(Topology(tuple(cpu._replace(numa=0) for cpu in topology.cpus)))
    if "distribute-cpus-across-numa" in options:
        return _distributed(machine, count, topology.threads_per_core if "full-pcpus-only" in options else 1)
    picker = _Picker(machine, topology.online, count)
    picker.take_sockets_and_numa_nodes()
    if "prefer-align-cpus-by-uncorecache" in options:
        picker.take_from_caches(splits_cores=minor >= 34)
    if "distribute-cpus-across-cores" in options:
        picker.take_threads(picker.sockets())
    else:
        picker.take_cores_and_threads()
    return picker.taken


class _Picker:
    """Each list of units is sorted once for a step: by parent, then fewest free CPUs, then id."""

    def __init__(self, machine: Machine, available: Cpus, needed: int) -> None:
        self.machine = machine
        self.topology = machine.topology
        self.free = available
        self.needed = needed
        self.taken: Cpus = frozenset()
        self.numa_on_top = len(self.topology.sockets) >= len(self.topology.numa_nodes)

    def take(self, cpus: Iterable[int]) -> None:
        cpus = frozenset(cpus)
        self.taken |= cpus
        self.free -= cpus
        self.needed -= len(cpus)

    def within(self, parents: Iterable[Cpus], units: Mapping[int, Cpus]) -> list[Cpus]:
        by_room = sorted(units, key=lambda key: (len(units[key] & self.free), key))
        free_in_parents = [parent & self.free for parent in parents]
        return [units[key] for free in free_in_parents for key in by_room if not units[key].isdisjoint(free)]

    def sockets(self) -> list[Cpus]:
        return self.within(self.numa_nodes() if self.numa_on_top else [self.free], self.topology.sockets)

    def numa_nodes(self) -> list[Cpus]:
        return self.within([self.free] if self.numa_on_top else self.sockets(), self.topology.numa_nodes)

    def cores(self) -> list[Cpus]:
        parents = self.sockets() if self.numa_on_top else self.numa_nodes()
        return self.within(parents, {min(core): core for core in self.topology.cores})

    def caches(self) -> list[Cpus]:
        return self.within(self.numa_nodes(), self.machine.caches)

    def take_whole(self, units: Sequence[Cpus], usual_size: int | None = None) -> None:
        """A socket or core counts as free when it has the machine's average number of free CPUs."""
        for unit in [unit for unit in units if len(unit & self.free) == (usual_size or len(unit))]:
            if self.needed >= len(unit):
                self.take(unit)

    def take_sockets_and_numa_nodes(self) -> None:
        if self.numa_on_top:
            self.take_whole(self.numa_nodes())
        self.take_whole(self.sockets(), len(self.topology.online) // len(self.topology.sockets))
        if not self.numa_on_top:
            self.take_whole(self.numa_nodes())

    def take_from_caches(self, splits_cores: bool) -> None:
        threads = self.topology.threads_per_core
        for cache in self.caches():
            if self.needed >= len(self.topology.online) // len(self.machine.caches):
                self.take_whole(self.caches())
            if self.needed <= 0:
                return
            wanted_cores = math.ceil(self.needed / threads) if splits_cores else self.needed // threads
            cores = [core & self.free for core in self.topology.cores if core & cache & self.free]
            cpus = sorted(cpu for core in cores[:wanted_cores] for cpu in core)
            if splits_cores and self.needed % 2 and threads > 1 and len(cpus) > self.needed:
                cpus.pop()
            if len(cpus) == self.needed:
                self.take(cpus)

    def take_cores_and_threads(self) -> None:
        self.take_whole(self.cores(), self.topology.threads_per_core)
        self.take_threads(self.cores())

    def take_threads(self, units: Sequence[Cpus]) -> None:
        for cpu in [cpu for unit in units for cpu in sorted(unit & self.free)][: max(self.needed, 0)]:
            self.take([cpu])


def _packed(machine: Machine, available: Cpus, count: int) -> Cpus:
    picker = _Picker(machine, available, count)
    picker.take_sockets_and_numa_nodes()
    picker.take_cores_and_threads()
    return picker.taken


def _distributed(machine: Machine, count: int, group: int) -> Cpus | None:
    """Equal shares, in groups of CPUs, from the fewest NUMA nodes that can give them."""
    online = machine.topology.online
    if count % group:
        return _packed(machine, online, count)
    nodes = _Picker(machine, online, count).numa_nodes()
    groups_per_node = math.ceil(math.ceil(len(online) / group) / len(nodes))
    for width in range(math.ceil(count // group / groups_per_node), min(count // group, len(nodes)) + 1):
        if width > 3 and len(nodes) > 4:
            return None  # The kubelet overwrites its best candidate here while it tries the others.
        plans = [
            plan
            for chosen in combinations(range(len(nodes)), width)
            for plan in _plans([len(node) for node in nodes], chosen, count, group)
        ]
        if plans:
            taken: Cpus = frozenset()
            for node, share in min(plans, key=lambda plan: _imbalance(nodes, plan)):
                taken |= _packed(machine, nodes[node] - taken, share)
            return taken
    return _packed(machine, online, count)


def _plans(sizes: Sequence[int], chosen: Sequence[int], count: int, group: int) -> list[list[tuple[int, int]]]:
    """Each way to take `count` CPUs from the chosen nodes, as steps of (node, CPUs), in the kubelet's order."""
    share = count // len(chosen) // group * group
    if sum(sizes[node] // group * group for node in chosen) < count or any(sizes[node] < share for node in chosen):
        return []
    shares = [(node, share) for node in chosen]
    extra_groups = (count - share * len(chosen)) // group
    if not extra_groups:
        return [shares]
    spare = {node: (sizes[node] - share) // group for node in chosen if sizes[node] - share >= group}
    return [
        shares + [(node, group) for node in _round_robin({node: spare[node] for node in givers}, extra_groups)]
        for width in range(len(spare), 0, -1)
        for givers in combinations(spare, width)
        if sum(spare[node] for node in givers) >= extra_groups
    ]


def _round_robin(spare: dict[int, int], count: int) -> list[int]:
    turns: list[int] = []
    for node in cycle(spare):
        if len(turns) == count:
            break
        if turns.count(node) < spare[node]:
            turns.append(node)
    return turns


def _imbalance(nodes: Sequence[Cpus], plan: Iterable[tuple[int, int]]) -> int:
    """The standard deviation of what the nodes have left, in thousandths, rounded as the kubelet rounds it."""
    left = [len(node) for node in nodes]
    for node, share in plan:
        left[node] -= share
    mean = math.floor(sum(left) / len(left) * 1000 + 0.5) / 1000
    return math.floor(math.sqrt(sum((size - mean) ** 2 for size in left) / len(left)) * 1000 + 0.5)


def _pick_up_to_1_21(topology: Topology, count: int) -> Cpus | None:
    per_socket, per_core = len(topology.online) // len(topology.sockets), topology.threads_per_core
    taken: Cpus = frozenset()
    for socket in topology.sockets.values():
        if len(socket) == per_socket and count - len(taken) >= per_socket:
            taken |= socket

    whole_cores = [
        [core for core in topology.cores if core <= socket and len(core) == per_core]
        for socket in topology.sockets.values()
        if not socket <= taken
    ]
    sizes = [len(cores) for cores in whole_cores if cores]
    if count - len(taken) >= per_core and sizes != sorted(sizes):
        return None  # The kubelet's order of such sockets changes from one start to the next.
    for core in (core for cores in whole_cores for core in cores):
        if count - len(taken) >= per_core:
            taken |= core
    if len(taken) == count:
        return taken
    try:
        return taken | frozenset(_threads_up_to_1_21(topology, taken)[: count - len(taken)])
    except TooDeep:
        return None


def _threads_up_to_1_21(topology: Topology, taken: Cpus) -> list[int]:
    cores = {min(core): core for core in topology.cores if not core <= taken}
    scores = {
        key: (-len(socket & taken), len(socket - taken), len(core - taken), socket_id, key)
        for socket_id, socket in topology.sockets.items()
        for key, core in cores.items()
        if key in socket
    }

    def wins_on_any_score(one: int, other: int) -> bool:
        return any(mine < theirs for mine, theirs in zip(scores[one], scores[other], strict=True))

    return [cpu for key in go_sorted(cores, wins_on_any_score) for cpu in sorted(cores[key] - taken)]
