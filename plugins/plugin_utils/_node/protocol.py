"""What goes to the node code and what comes back, as JSON. A test holds these types against the node code itself.

A class with `total=False` adds the keys that may be missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

# Parts of a snapshot


class _Process(TypedDict):
    identity: list[int]  # the pid, and the start in clock ticks since the boot
    argv: list[str]
    started: float
    ancestors: list[int]


class Process(_Process, total=False):
    foreign_paths: list[str]  # a kubelet's configuration and root directory, where they are not the host's


class _Unit(TypedDict):
    properties: dict[str, str]  # of `systemctl show`
    files: list[str]
    main: Process | None
    log: str


class Unit(_Unit, total=False):
    specifiers: dict[str, str]  # what %N and the like stand for, by letter


class File(TypedDict, total=False):
    """`error` and `remedy` if it cannot be read. A file that is only planned has nothing but its `text`."""

    text: str | None  # None if it does not exist
    sha256: str | None
    modified: float | None  # the inode's change time, which `cp -p` and `touch` cannot set back
    error: str
    remedy: str


class Directory(TypedDict):
    files: list[str]


class NumaNode(TypedDict):
    id: int
    memory_bytes: int | None
    pages: list[list[int]]  # huge pages, as [size in kB, count]


class Hardware(TypedDict):
    cpus: list[list[int]]  # those that are online, as [CPU, socket, core, NUMA node]
    uncore_caches: list[list[int | None]]  # [CPU, cache]
    present: str
    memory_bytes: int | None
    numa: list[NumaNode]


class Container(TypedDict):
    pod: str
    pod_uid: str
    container: str
    cpus: str  # empty if it cannot be read


class Threads(TypedDict):
    """Those of one owner that may use the same CPUs."""

    kind: Literal["service", "container", "process", "kernel"]
    name: str  # the unit, NAMESPACE/POD/CONTAINER, or else the program
    pod_uid: str  # empty outside pods
    cpus: str
    count: int
    millicores: int  # used while they were watched


class Interrupt(TypedDict):
    number: int
    handlers: list[str]
    cpus: str  # where it may be handled
    per_second: list[list[int]]  # [CPU, rate], for the CPUs that handled it while it was watched


class Quota(TypedDict):
    pod_uid: str
    container: str
    millicores: int | None
    periods: int
    throttled_periods: int


class Neighbours(TypedDict):
    threads: list[Threads]
    interrupts: list[Interrupt]
    quotas: list[Quota]
    isolated: str  # the CPUs of isolcpus, between which the kernel balances no load


class HostThreads(TypedDict):
    """Those of one owner outside pods that may use the same CPUs."""

    kind: Literal["service", "process", "kernel"]
    name: str
    cgroup: str  # the topmost that it is in
    cpus: str
    count: int


class Affinity(TypedDict):
    number: int
    handlers: list[str]
    cpus: str
    refused: bool  # the kernel did not let us move it


class Isolation(TypedDict):
    architecture: str
    container: str  # what runs the node, if it is one
    has_systemd: bool
    controllers: list[str]  # of cgroup v2
    has_allowed_cpus: bool
    cgroups: dict[str, str]  # the CPUs of those that we confine; empty without the cpuset controller
    masks: dict[str, list[int]]  # for new interrupts and for workqueues, by path
    read_only: list[str]  # among those
    interrupts: list[Affinity]
    threads: list[HostThreads]
    millicores: int  # what those of services and logins have used on average since they started
    pod_cgroups: list[str]  # the topmost cgroups that hold pods
    irqbalance: list[dict[str, str]]  # the banned CPUs in the environment of each process
    irqbalance_unit: str
    tuned: dict[str, str]  # the text of each profile in use
    cpu_plugins: list[str]  # of NRI or DRA


class KubeletContainer(TypedDict, total=False):
    """`error` and `remedy` if Docker does not answer, and else all the others."""

    image: str
    entrypoint: list[str]
    cmd: list[str]
    mounts: dict[str, str]  # the host's path by the container's
    running: bool
    restarts: int
    log: str
    has_agent: bool
    cannot_copy: list[str] | None  # why Docker could not create another like it, and the remedy
    error: str
    remedy: str


# Parts of a transaction


class _Service(TypedDict):
    kind: Literal["systemd", "docker"]


class Service(_Service, total=False):
    """What runs the kubelet."""

    unit: str
    embedded: bool  # the kubelet is part of the unit's main process
    log_file: str


class SummedUp(TypedDict, total=False):
    """Of a file or a switch, where several transactions are summed up as one."""

    transaction: str  # the first that changed it
    ours: list[Any]  # every `after` that we may have left
    edited_before: str  # the transaction that found someone else's edit


class KernelValueSwitch(SummedUp):
    """A write to a file of /sys or /proc."""

    kind: Literal["kernel_value"]
    setting: str  # the name of the HostSetting that it belongs to
    path: str
    before: str
    after: str


class ContainerSwitch(SummedUp):
    """`before` and `after` hold only the flags called `names`."""

    kind: Literal["container"]
    names: list[str]
    before: list[str]
    after: list[str]


IsolatedPart = Literal["services", "interrupts", "workqueues"]


class ConfinementSwitch(SummedUp):
    """`before` and `after` are the CPUs that a part of the host is kept on; empty for any."""

    kind: Literal["confinement"]
    setting: str
    part: IsolatedPart
    path: str
    before: str
    after: str


Switch = KernelValueSwitch | ContainerSwitch | ConfinementSwitch  # a change that is not a file


class Permissions(TypedDict, total=False):
    mode: int
    owner: str  # a name or a number
    group: str


class _FileWrite(TypedDict):
    path: str
    text: str | None  # None removes it


class FileWrite(_FileWrite, total=False):
    permissions: Permissions  # if the file is new


class _StateOrder(TypedDict):
    path: str
    reset: bool


class StateOrder(_StateOrder, total=False):
    sha256: str | None  # of the state that was judged
    restore: str | None
    stops_old_kubelet: bool  # at its next start, so the way back must not put it back


class _Watch(TypedDict):
    state_path: str | None
    start_timeout: float
    stable_seconds: float


class Watch(_Watch, total=False):
    allowed_exits: int


# The journal


Phase = Literal[
    "queued",
    "prepared",
    "stopping",
    "writing",
    "starting",
    "rolling_back",
    "committed",
    "aborted",
    "rolled_back",
    "rollback_failed",
    "superseded",
]


class _RecordedFile(SummedUp):
    path: str
    before: str | None  # a hash; None if it did not exist


class RecordedFile(_RecordedFile, total=False):
    after: str | None  # not for a state file
    found: str | None  # what it held when an interrupted transaction was taken over
    mode: int | None


class Backup(TypedDict):
    path: str
    backup: str


class RunStamp(TypedDict):
    id: str
    started: float  # on the controller's clock
    rollback: str | None  # its scope, if the run is one


class _Record(TypedDict):
    id: str
    phase: Phase


class Record(_Record, total=False):
    """A transaction's journal record. One that could not even begin has only `error` and `remedy` beside its phase."""

    version: int
    sequence: int
    purpose: str
    boot_id: str
    owner: list[int] | None
    begun_at: float
    started_at: float
    ended_at: float
    service: Service | None
    reload: Service | None
    watch: Watch | None
    was_wanted: bool  # the kubelet had not been stopped on purpose
    files: list[RecordedFile]
    states: list[RecordedFile]
    switches: list[Switch]
    directories: list[str]
    staged: list[str]
    inherits: list[str]
    reset: list[Backup]
    kubelet: list[int]  # the identity of the process that it started
    sources: list[str]  # the files that decide the kubelet's start, before or after
    read_at_start: dict[str, str | None]  # their hashes when that process was started
    settings: dict[str, Any]  # those that were asked for
    run: RunStamp  # not from a module, nor from release 0.1.0
    missing: list[list[int]]  # where several are summed up: ranges of sequence numbers that the journal has lost
    stopped_units: list[str]  # that stopped with the kubelet, and have not been started again
    restored: bool
    error: str
    remedy: str
    log: str
    rollback_error: str
    rollback_log: str


class Journal(TypedDict):
    running: bool
    interrupted: list[str]
    last: Record | None
    last_change: Record | None
    rolled_back: bool  # `rollback` has undone `last_change`
    this_boot: list[Record]  # oldest first, without their logs
    backups: dict[str, str | None]  # by path, for `last_change`


# Handler `snapshot`


class PinnedContainer(TypedDict):
    pod_uid: str
    container: str
    cpus: list[int]


class SnapshotOptions(TypedDict, total=False):
    with_backups: bool
    rollback: str  # with backups, `last_change` stands for all that a rollback of this scope undoes
    known_versions: dict[str, str]  # `versions_by_file` of an earlier snapshot
    expected_cpusets: list[PinnedContainer]  # waited for
    cpuset_timeout: float
    neighbours_seconds: float  # read `neighbours`, and watch them for so long


class SnapshotRequest(SnapshotOptions):
    """`Probe` explains the lists."""

    units: Sequence[str]
    files: Sequence[str]
    directories: Sequence[str]
    root_directories: Sequence[str]
    markers: Sequence[str]
    binaries: Sequence[str]
    logs: Sequence[str]
    kernel_values: Sequence[str]
    isolation_if: Sequence[str]
    wait_for_transaction: float


class _AskedFor(TypedDict, total=False):
    neighbours: Neighbours
    isolation: Isolation
    switched: list[str]  # only in a prediction: the host settings whose switch has outdated `isolation`


class RawSnapshot(_AskedFor):
    now: float
    root: bool
    hostname: str
    boot_id: str
    machine_id: str
    hardware: Hardware
    kernel_values: dict[str, str]
    units: dict[str, Unit]
    kubelets: list[Process]
    versions: dict[str, str]
    versions_by_file: dict[str, str]
    markers: list[str]
    files: dict[str, File]
    directories: dict[str, Directory | None]
    manifests: dict[str, dict[str, str]]
    logs: dict[str, str]
    socket_made: float
    containers: list[Container]
    pod_names: dict[str, str]
    journal: Journal
    kubelet_container: KubeletContainer | None
    watcher: Literal["armed", "fired", "expired"] | None


class Overrides(TypedDict, total=False):
    """The parts of a snapshot that a change can alter."""

    hardware: Hardware
    kernel_values: dict[str, str]
    files: dict[str, File]
    directories: dict[str, Directory | None]
    kubelet_container: KubeletContainer | None
    switched: list[str]


# Handler `launcher`


class ApplyRequest(TypedDict):
    action: Literal["apply"]
    id: str
    purpose: str
    settings: dict[str, Any]  # only to be recorded
    run: RunStamp | None  # likewise
    service: Service | None  # None: only files change
    reload: Service | None
    watch: Watch | None
    inputs: dict[str, str | None]  # the hash that each file must still have
    writes: list[FileWrite]
    switches: list[Switch]
    states: list[StateOrder]
    leave_stopped: bool


class UndoRequest(TypedDict):
    action: Literal["undo"]
    id: str
    error: str
    remedy: str


class TransactionAnswer(TypedDict):
    record: Record
    snapshot: RawSnapshot | None


# Handler `watcher`


class WatcherOrder(TypedDict):
    id: str
    names: list[str]
    flags: list[str]
    states: list[StateOrder]
    seconds: float


class WatcherReport(TypedDict):
    reset: list[Backup]
    error: str | None


# Handler `single_file`


class FileAnswer(TypedDict):
    exists: bool
    text: str | None
    sha256: str | None
    permissions_differ: bool


class WriteAnswer(TypedDict):
    backup_file: str | None
