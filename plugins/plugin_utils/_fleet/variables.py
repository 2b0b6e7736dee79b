"""Every `cpu_manager_*` variable: its default, its meaning, and how we read what people type for it.

The roles' argument specs and the docs are generated from this table.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import yaml

from .._change.plan import Wanted
from .._cluster.label import Label, parse_label
from .._common.booleans import parse_boolean
from .._common.errors import CpuManagerError
from .._common.wording import nearest, shown, squashed
from .._host import all_host_settings
from .._kubelet.settings import FIELDS, Settings, normalise_settings
from .._kubelet.sizing import AUTO, PROFILES, Sizing
from .._kubelet.version import Version
from .._node.flavor import Choices
from .._planning.interface import parse_max_unavailable
from .deadline import Deadline, parse_deadline
from .node_session import Timeouts

PREFIX = "cpu_manager_"
_TYPO_LIKENESS = 0.8  # by difflib; `polcy` has 0.91 with `policy`, and `nodes` 0.77 with `max_nodes`


def _text(value: Any) -> str:
    if isinstance(value, Mapping | list | bool):
        raise CpuManagerError(f"{shown(value)} is not text.", "Give one value.")
    return str(value).strip()


def _whole(least: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", str(value).strip()) or int(value) < least:
            raise CpuManagerError(f"{shown(value)} is not a whole number from {least}.", "Give one, without a unit.")
        return int(value)

    return read


def _one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if str(value).strip().lower() not in choices:
            raise CpuManagerError(f"{shown(value)} is not allowed.", f"Use one of {', '.join(choices)}.")
        return str(value).strip().lower()

    return read


_threshold = _one_of("never", "error", "warning", "info")


def _structured(value: Any) -> Any:
    """A survey or `-e name=value` delivers a map as YAML or JSON text."""
    if not isinstance(value, str) or not re.search(r"^\s*\{|:\s", value):
        return value
    try:
        return yaml.safe_load(value)
    except yaml.YAMLError:
        raise CpuManagerError("The text is neither YAML nor JSON.", "Write it like {name: value}.") from None


def _setting(name: str) -> Callable[[Any], Settings]:
    return lambda value: normalise_settings({name: _structured(value)})


def _reserved_memory(value: Any) -> Settings | str:
    if isinstance(value, str) and value.strip().lower() == AUTO:
        return AUTO
    try:
        return _setting("reservedMemory")(value)
    except CpuManagerError as error:
        raise CpuManagerError(error.message, f"{error.remedy} Or use {AUTO}.") from None


def _pattern(value: Any) -> str:
    return ",".join(map(_text, value)) if isinstance(value, list) else _text(value)


def _flavor(value: Any) -> str:
    return _text(value).lower()


def _max_unavailable(value: Any) -> str:
    parse_max_unavailable(value, 100)
    return str(value).strip()


def _kubeconfig(value: Any) -> Any:
    return value if isinstance(value, Mapping) else _text(value)


def _variable(default: Any, read: Callable[[Any], Any], doc: str, fleet: bool = False, added: str | None = None) -> Any:
    """A `fleet` variable must be the same on every targeted host."""
    metadata = {"read": read, "doc": doc, "fleet": fleet, "added": added}
    return field(default=default, repr=False, metadata=metadata)  # pylint: disable=invalid-field-call


@dataclass(frozen=True)
class Variables:
    hosts: str | None = _variable(None, _pattern, "The inventory pattern that a playbook works on.")
    pool: str | None = _variable(None, _text, "On OpenShift 4, the MachineConfigPool, in place of hosts.")

    profile: str | None = _variable(
        None,
        _one_of(*PROFILES),
        "All the settings for pinning, sized for each node: pinned or numa. Any other variable outranks it.",
        added="0.2.0",
    )
    policy: Settings | None = _variable(None, _setting("cpuManagerPolicy"), "The CPU manager policy, none or static.")
    policy_options: Settings | None = _variable(
        None, _setting("cpuManagerPolicyOptions"), "Options of the static policy, such as full-pcpus-only=true."
    )
    reserved_cpus: Settings | None = _variable(
        None, _setting("reservedSystemCPUs"), "The CPUs kept for the system, such as 0 or 0-1,8-9."
    )
    reserved_cores: int | None = _variable(
        None, _whole(1), "Reserve this many whole cores instead, worked out for each node."
    )
    reserved_cores_per_numa: int | None = _variable(
        None, _whole(1), "Or this many whole cores on each NUMA node that has CPUs.", added="0.2.0"
    )
    reserved_memory: Settings | str | None = _variable(
        None, _reserved_memory, "The list reservedMemory, or auto to have it worked out for each node.", added="0.2.0"
    )
    kube_reserved: Settings | None = _variable(
        None, _setting("kubeReserved"), "Keys of kubeReserved, such as cpu=500m."
    )
    system_reserved: Settings | None = _variable(None, _setting("systemReserved"), "Keys of systemReserved.")
    settings: Settings | None = _variable(
        None,
        lambda value: normalise_settings(_structured(value)),
        "Any supported KubeletConfiguration fields. Maps merge per key, and null removes.",
    )
    # By the name of a HostSetting. Each declares its own variable.
    host: Mapping[str, Any] = field(default_factory=dict, repr=False)

    flavor: str = _variable("auto", _flavor, "The distribution, if detection is not wanted.")
    unit: str | None = _variable(None, _text, "The kubelet's systemd unit, if it has an unusual name.")
    edit_main_file: bool = _variable(
        False, parse_boolean, "On kubeadm, edit config.yaml, which an upgrade writes anew."
    )
    node_name: str | None = _variable(None, _text, "The host's Node, if it is not found by itself.")

    kubeconfig: Any = _variable(
        None, _kubeconfig, "A kubeconfig's path or content. Without it, K8S_AUTH_* or the usual places.", True
    )
    kubeconfig_host: str | None = _variable(None, _text, "Read the kubeconfig on this inventory host.", True)
    context: str | None = _variable(None, _text, "The kubeconfig's context.", True)
    api_server: str | None = _variable(None, _text, "The API server's URL, in place of the kubeconfig's.", True)
    lock_namespace: str = _variable("kube-system", _text, "Where the rollout's lock is kept.", True)
    take_over_lock: bool = _variable(False, parse_boolean, "Take the lock from a run that is known to be dead.", True)

    max_unavailable: str = _variable("1", _max_unavailable, "Nodes out at once, as a count or a percentage.", True)
    max_nodes: int | None = _variable(None, _whole(1), "Change only the next so many nodes.", True)
    drain: bool = _variable(True, parse_boolean, "Drain a node before its kubelet restarts.", True)
    drain_force: bool = _variable(False, parse_boolean, "Evict pods that have no controller; they are lost.", True)
    delete_emptydir_data: bool = _variable(False, parse_boolean, "Evict pods with an emptyDir; its data is lost.", True)
    grace_period: int | None = _variable(None, _whole(0), "Seconds for a pod to end, in place of its own.", True)
    skip_wait_for_delete_timeout: int = _variable(
        0,
        _whole(0),
        "Do not wait for a pod that has been terminating for more seconds than this; 0 waits.",
        True,
        "0.2.0",
    )
    clear_completed: bool = _variable(False, parse_boolean, "Delete a node's Completed pods before its restart.", True)
    recreate_rejected: bool = _variable(
        False, parse_boolean, "Create pods anew that the restarted kubelet rejects.", True
    )
    probe_image: str | None = _variable(None, _text, "Prove pinning with a pod of this image, which needs sh.", True)
    probe_namespace: str = _variable("default", _text, "Where that pod is created.", True)
    allow_unknown: bool = _variable(False, parse_boolean, "Go on when we cannot tell whether the kubelet will start.")
    allow_does_not_fit: bool = _variable(False, parse_boolean, "Go on although the pods are proven not to fit.", True)
    allow_reboot: bool = _variable(False, parse_boolean, "Let nodes be rebooted, by `reboot` or by OpenShift 4.", True)

    canary: str | None = _variable(
        None, _pattern, "An inventory pattern of the hosts that go first, one at a time.", True, "0.2.0"
    )
    soak_seconds: int = _variable(0, _whole(0), "Seconds to watch each canary before going on.", True, "0.2.0")
    deadline: Deadline | None = _variable(
        None, parse_deadline, "No wave starts after this, such as 90m or 05:30 Europe/Berlin.", True, "0.2.0"
    )
    refuse_on: str = _variable(
        "never", _threshold, "Refuse the run if its plan has a finding of this severity.", True, "0.2.0"
    )
    skip_blocked: bool = _variable(
        False, parse_boolean, "Leave out the nodes that cannot be changed, and change the others.", True, "0.2.0"
    )
    rollback: str = _variable(
        "each",
        _one_of("each", "last", "original"),
        "What `rollback` undoes: last (the latest rollout), each (every node's last change) or original (all).",
        True,
        "0.2.0",
    )
    node_label: Label | None = _variable(
        None, parse_label, "A label, as KEY=VALUE, for Nodes that are verified under the static policy.", added="0.2.0"
    )
    before_drain_tasks: str | None = _variable(None, _text, "A task file to run before a node's cordon.", added="0.2.0")
    before_uncordon_tasks: str | None = _variable(
        None, _text, "A task file to run before a node's uncordon.", added="0.2.0"
    )
    after_release_tasks: str | None = _variable(
        None, _text, "A task file to run once a node is proven and released.", added="0.2.0"
    )
    hook_seconds: int = _variable(
        3600, _whole(1), "Seconds for which the lock is kept while one of those three runs.", added="0.2.0"
    )

    drain_timeout: int = _variable(600, _whole(1), "Seconds for a wave's drain.", True)
    start_timeout: int = _variable(120, _whole(1), "Seconds for the kubelet to start before it is rolled back.")
    stable_seconds: int = _variable(5, _whole(0), "Seconds for which the started kubelet must keep running.")
    reconnect_timeout: int = _variable(120, _whole(0), "Seconds to reach a host again that was lost in a change.")
    verify_timeout: int = _variable(300, _whole(1), "Seconds for each wait after a restart, such as for pods.", True)
    watch_seconds: int = _variable(2, _whole(0), "Seconds to keep watching pods after the uncordon.", True)
    reboot_timeout: int = _variable(900, _whole(1), "Seconds for a host to come back from a reboot.")
    platform_timeout: int = _variable(
        3600, _whole(1), "Seconds that Rancher or OpenShift 4 may take without finishing a node.", True
    )

    reboot_tasks: str | None = _variable(None, _text, "A task file that `reboot` runs on each drained node first.")
    kubelet_version: Version | None = _variable(
        None, Version.parse, "Also judge this kubelet version, in `audit` and in the upgrade guard."
    )
    fail_on: str = _variable("never", _threshold, "Make `audit` and `explain` fail on findings of this severity.", True)
    require_converged: bool = _variable(
        False, parse_boolean, "Make `audit` fail where a node differs from the settings that are given.", added="0.2.0"
    )
    report_history: int = _variable(
        20, _whole(0), "Keep copies of this many reports of each playbook; 0 makes none.", True, "0.2.0"
    )
    report_dir: str | None = _variable(
        None, _text, "Where the controller keeps the report's JSON and HTML; by default ~/.ansible/cpu_manager.", True
    )

    pods: str | None = _variable(
        None,
        _pattern,
        "For `explain`: NAMESPACE/NAME, NAMESPACE/KIND/NAME or a label selector.",
        True,
        "0.2.0",
    )
    manifest: str | None = _variable(
        None, _text, "For `explain`: a file on the controller, of workloads that are not yet applied.", True, "0.2.0"
    )

    rke_cluster_file: str | None = _variable(None, _text, "On RKE1, the path of cluster.yml on the controller.", True)
    rancher_kubeconfig: Any = _variable(None, _kubeconfig, "A kubeconfig for the cluster that runs Rancher.", True)
    rancher_cluster: str | None = _variable(None, _text, "The cluster's id in Rancher, such as c-abcde.", True)
    rancher_by_hand: bool = _variable(
        False, parse_boolean, "Prepare the nodes, then wait for your edit in Rancher.", True
    )

    @property
    def wanted(self) -> Wanted:
        settings = dict(self.settings or {})
        for shortcut in (
            self.policy,
            self.policy_options,
            self.reserved_cpus,
            self.kube_reserved,
            self.system_reserved,
            None if isinstance(self.reserved_memory, str) else self.reserved_memory,
        ):
            for name, value in (shortcut or {}).items():
                settings[name] = _joined(name, settings[name], value) if name in settings else value
        if self.reserved_cores and "reservedSystemCPUs" in settings:
            raise CpuManagerError(f"Both {PREFIX}reserved_cores and a list of reserved CPUs are set.", "Keep one.")
        return Wanted(settings, self.reserved_cores, self.host, self._sizing(settings))

    def _sizing(self, settings: Settings) -> Sizing:
        sizing = Sizing(self.reserved_cores_per_numa, AUTO if self.reserved_memory == AUTO else None, self.profile)
        if sizing.reserved_cores_per_numa and (self.reserved_cores or "reservedSystemCPUs" in settings):
            other = f"{PREFIX}reserved_cores" if self.reserved_cores else "a list of reserved CPUs"
            raise CpuManagerError(f"Both {PREFIX}reserved_cores_per_numa and {other} are set.", "Keep one.")
        if sizing.reserved_memory and "reservedMemory" in settings:
            raise CpuManagerError(f"Both {PREFIX}reserved_memory and reservedMemory are set.", "Keep one.")
        return sizing

    @property
    def choices(self) -> Choices:
        return Choices(self.flavor, self.unit, self.edit_main_file)

    @property
    def timeouts(self) -> Timeouts:
        return Timeouts(self.start_timeout, self.stable_seconds, self.reconnect_timeout)

    def fleet_differences(self, other: Variables) -> list[str]:
        shared = [known.name for known in fields(self) if known.metadata.get("fleet")]
        return [PREFIX + name for name in shared if getattr(self, name) != getattr(other, name)]


def _joined(name: str, general: Any, shortcut: Any) -> Any:
    both_maps = isinstance(general, dict) and isinstance(shortcut, dict)
    if both_maps and all(general.get(key, value) == value for key, value in shortcut.items()):
        return {**general, **shortcut}
    if general != shortcut:
        raise CpuManagerError(
            f"{name} is {shown(general)} in {PREFIX}settings and {shown(shortcut)} in its own variable.", "Keep one."
        )
    return general


@dataclass(frozen=True)
class Declared:
    """A variable as users see it."""

    name: str  # without the prefix
    default: Any
    doc: str
    fleet: bool = False
    added: str | None = None  # the release, if it is not the first


@cache
def declared_variables() -> tuple[Declared, ...]:
    declared: dict[str, Declared] = {}
    for each in fields(Variables):
        if each.metadata:
            declared[each.name] = Declared(
                each.name, each.default, *(each.metadata[key] for key in ("doc", "fleet", "added"))
            )
        else:
            for setting in all_host_settings():
                declared.setdefault(
                    setting.variable, Declared(setting.variable, None, setting.doc, added=setting.added)
                )
    return tuple(declared.values())


def concerns_us(name: str) -> bool:
    """Is it a variable of ours, or likely meant as one? Users may give our prefix to names of their own."""
    return name.startswith(PREFIX) and _meant_by(name) is not None


@cache
def _meant_by(name: str) -> str | None:
    short, known = name.removeprefix(PREFIX), [variable.name for variable in declared_variables()]
    if short in known:
        return name
    # In a short name two swapped letters leave little likeness.
    swapped = (each for each in known if sorted(squashed(each)) == sorted(squashed(short)))
    if meant := nearest(short, known, _TYPO_LIKENESS) or next(swapped, None):
        return PREFIX + meant
    setting = nearest(short, FIELDS, _TYPO_LIKENESS) or next(
        (each for each in FIELDS if squashed(each) == squashed(name)), None
    )
    return f"{setting} in {PREFIX}settings" if setting else None


def _is_registered_result(value: Any) -> bool:
    return isinstance(value, Mapping) and not {"changed", "failed", "skipped"}.isdisjoint(value)


def read_variables(given: Mapping[str, Any]) -> Variables:
    """`given` holds the variables with our prefix, templated. An empty one, as from a survey, is not given."""
    known = {PREFIX + variable.name for variable in declared_variables()}
    readers = {PREFIX + each.name: each.metadata["read"] for each in fields(Variables) if each.metadata}
    values, host = {}, {}
    for name, value in given.items():
        if name not in known:
            if concerns_us(name) and not _is_registered_result(value):
                raise CpuManagerError(
                    f"{name} is not a variable of this collection.",
                    f"Did you mean {_meant_by(name)}? If it is a variable of your own, rename it.",
                )
            continue
        if value is None or (isinstance(value, str) and not value.strip()):
            continue
        try:
            if isinstance(value, str) and value.rstrip().endswith(","):
                raise CpuManagerError(
                    "The value ends in a comma, so what followed a space may be lost.",
                    "Leave out the spaces, or quote the value.",
                )
            if name in readers:
                values[name.removeprefix(PREFIX)] = readers[name](value)
            for setting in all_host_settings():
                if PREFIX + setting.variable == name:
                    host[setting.name] = setting.parse(value)
        except CpuManagerError as error:
            raise CpuManagerError(f"{name}: {error.message}", error.remedy) from None
    return Variables(**values, host=host)
