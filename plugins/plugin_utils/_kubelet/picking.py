"""Which CPUs the static policy picks from those that are free, for a reservation or for a container.

Sets of CPUs are bit masks. Upstream's counterpart is `cpumanager/cpu_assignment.go`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from .bitmask import mask_of, members, union
from .distributing import Unforeseeable, distribute
from .go_sort import TooDeep, go_sorted
from .machine import Machine
from .topology import Topology


class NotEnoughCpus(Exception):
    """The kubelet's allocator returns an error."""


class RandomPick(Exception):
    """Up to 1.21 the pick can depend on the order of a Go map. `guess` is one of the possible picks."""

    def __init__(self, guess: int) -> None:
        super().__init__()
        self.guess = guess


def pick_reserved(machine: Machine, count: int, minor: int, options: Collection[str] = ()) -> frozenset[int] | None:
    """`options` are the policy options that are on. None where the kubelet's choice cannot be foretold."""
    picker = Picker(machine.topology, machine.caches, minor, options)
    try:
        return frozenset(members(picker.pick(picker.online, count)))
    except NotEnoughCpus:
        return frozenset()
    except (RandomPick, Unforeseeable):
        return None


class Picker:
    """The allocator of one kubelet version, with its options, on one machine."""

    def __init__(
        self, topology: Topology, caches: Mapping[int, Iterable[int]], minor: int, options: Collection[str]
    ) -> None:
        self.minor = minor
        self.options = options
        self.online = mask_of(topology.online)
        self.threads_per_core = topology.threads_per_core
        # Each list is in the order of the ids.
        self.cores = [mask_of(core) for core in topology.cores]
        self.sockets = [mask_of(socket) for socket in topology.sockets.values()]
        self.caches = [mask_of(caches[cache]) for cache in sorted(caches)]
        # The allocator knows of NUMA from 1.23.
        self.numa_nodes = [mask_of(node) for node in topology.numa_nodes.values()] if minor >= 23 else [self.online]
        self.cpus_per_socket = len(topology.online) // len(self.sockets)
        self.numa_on_top = len(self.sockets) >= len(self.numa_nodes)
        parents = self.sockets if self.numa_on_top else self.numa_nodes
        self.cores_in = {parent: [core for core in self.cores if core & parent] for parent in parents}

    def pick(self, free: int, count: int) -> int:
        """Where cores or sockets differ in size, the kubelet can take CPUs that are not free, and so does this."""
        if count <= 0:
            return 0
        if count > free.bit_count():
            raise NotEnoughCpus
        if self.minor < 22:
            return self._pick_up_to_1_21(free, count)
        if "distribute-cpus-across-numa" in self.options:
            return self._distributed(free, count)
        return self._packed(free, count)

    def _packed(self, free: int, count: int) -> int:
        taking = _Taking(self, free, count)
        taking.take_sockets_and_numa_nodes()
        if "prefer-align-cpus-by-uncorecache" in self.options:
            taking.take_from_caches(splits_cores=self.minor >= 34)
        if "distribute-cpus-across-cores" in self.options:
            taking.take_threads(taking.sockets())
        else:
            taking.take_whole(taking.cores(), self.threads_per_core)
            if taking.needed > 0:
                taking.take_threads(taking.cores())
        if taking.needed > 0:
            raise NotEnoughCpus
        return taking.taken

    def _distributed(self, free: int, count: int) -> int:
        group = self.threads_per_core if "full-pcpus-only" in self.options else 1
        taking = _Taking(self, free, count)
        nodes = taking.numa_nodes()
        by_socket = self.minor >= 37 and "align-by-socket" in self.options
        plan = distribute(
            [(node & free).bit_count() for node in nodes],
            count,
            group,
            groups_per_node=-(self.online.bit_count() // -(group * len(self.numa_nodes))),
            sockets=[union(socket for socket in self.sockets if socket & node) for node in nodes]
            if by_socket
            else None,
            caps_share=self.minor >= 37,
        )
        if plan is None:
            return self._packed(free, count)
        for index, share in plan:
            room = nodes[index] & taking.free
            if share <= room.bit_count():
                taking.take(self._packed(room, share))
        if taking.needed:
            raise NotEnoughCpus
        return taking.taken

    def _pick_up_to_1_21(self, free: int, count: int) -> int:
        taking, is_random = _Taking(self, free, count), False
        for socket in self.sockets:
            if (socket & free).bit_count() == self.cpus_per_socket <= taking.needed:
                taking.take(socket & free)

        by_socket = [
            [core & free for core in self.cores if (core & socket & free).bit_count() == self.threads_per_core]
            for socket in self.sockets
            if socket & taking.free
        ]
        sizes = [len(cores) for cores in by_socket if cores]
        # The comparison of two sockets contradicts itself if the first has more whole cores.
        if 0 < taking.needed // self.threads_per_core < sum(sizes) and sizes != sorted(sizes):
            is_random = True
        taking.take_whole([core for cores in by_socket for core in cores])
        if taking.needed > 0:
            try:
                taking.take_threads(self._cores_up_to_1_21(taking))
            except TooDeep:
                taking.take_threads(self.cores)
                is_random = True
        if is_random:
            raise RandomPick(taking.taken)
        return taking.taken

    def _cores_up_to_1_21(self, taking: _Taking) -> list[int]:
        taken, free = taking.taken, taking.free
        scores = {
            index: (-(socket & taken).bit_count(), (socket & free).bit_count(), (core & free).bit_count(), place, index)
            for index, core in enumerate(self.cores)
            for place, socket in enumerate(self.sockets)
            if core & socket & free
        }

        def wins_on_any_score(one: int, other: int) -> bool:
            return any(mine < theirs for mine, theirs in zip(scores[one], scores[other], strict=True))

        return [self.cores[index] for index in go_sorted(scores, wins_on_any_score)]


class _Taking:
    """One pick under way. Each list of units is sorted once for a step: by parent, then fewest free CPUs, then id."""

    def __init__(self, picker: Picker, free: int, needed: int) -> None:
        self.picker = picker
        self.free = free
        self.needed = needed
        self.taken = 0

    def take(self, cpus: int) -> None:
        self.taken |= cpus
        self.free &= ~cpus
        self.needed -= cpus.bit_count()

    def within(self, parents: Iterable[int], units: Sequence[int]) -> list[int]:
        free = self.free
        by_room = sorted(units, key=lambda unit: (unit & free).bit_count())
        return [unit for parent in parents for unit in by_room if unit & parent & free]

    def sockets(self) -> list[int]:
        return self.within(self.numa_nodes() if self.picker.numa_on_top else [self.free], self.picker.sockets)

    def numa_nodes(self) -> list[int]:
        return self.within([self.free] if self.picker.numa_on_top else self.sockets(), self.picker.numa_nodes)

    def cores(self) -> list[int]:
        parents = self.sockets() if self.picker.numa_on_top else self.numa_nodes()
        return [core for parent in parents for core in self.within([parent], self.picker.cores_in[parent])]

    def caches(self) -> list[int]:
        return self.within(self.numa_nodes(), self.picker.caches)

    def take_whole(self, units: Sequence[int], usual_size: int | None = None) -> None:
        """A socket or core counts as free when it has the machine's average number of free CPUs."""
        free = self.free
        for unit in units:
            if self.needed <= 0:
                return
            size = unit.bit_count()
            if self.needed >= size and (unit & free).bit_count() == (usual_size or size):
                self.take(unit)

    def take_sockets_and_numa_nodes(self) -> None:
        if self.picker.numa_on_top:
            self.take_whole(self.numa_nodes())
        self.take_whole(self.sockets(), self.picker.cpus_per_socket)
        if not self.picker.numa_on_top:
            self.take_whole(self.numa_nodes())

    def take_from_caches(self, splits_cores: bool) -> None:
        picker = self.picker
        threads = picker.threads_per_core
        for cache in self.caches():
            if self.needed >= picker.online.bit_count() // len(picker.caches):
                self.take_whole(self.caches())
            if self.needed <= 0:
                return
            wanted_cores = -(self.needed // -threads) if splits_cores else self.needed // threads
            cpus = union([core for core in picker.cores if core & cache & self.free][:wanted_cores]) & self.free
            if splits_cores and self.needed % 2 and threads > 1 and cpus.bit_count() > self.needed:
                cpus ^= 1 << (cpus.bit_length() - 1)
            if cpus.bit_count() == self.needed:
                self.take(cpus)

    def take_threads(self, units: Sequence[int]) -> None:
        free = self.free
        for unit in units:
            if self.needed <= 0:
                return
            self.take(mask_of(members(unit & free)[: self.needed]))
