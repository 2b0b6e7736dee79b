"""The configuration that a kubelet ends up with: the file, then drop-ins, then flags."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._common.findings import Code, Finding, Severity
from .command_line import read_command_line
from .cpuset import without_skipped_ranges
from .documents import HEADER, read_document, type_findings
from .fields import DEFAULTS, FIELDS, Settings, go_boolean
from .flag_names import MODELLED_FLAGS, Build
from .flags import last_value, parse_flags
from .gates import dependency_findings, gate_enabled, gate_findings
from .known_flags import LIFETIMES
from .limits import require_few
from .settings import same_value
from .version import Version

DROP_INS_UNSUPPORTED = Code("drop_ins_unsupported", "error", "This kubelet cannot use a drop-in directory as it is.")
DROP_IN_RESETS = Code("drop_in_resets", "warning", "On kubelet 1.28 a drop-in resets fields that it does not name.")
EMPTY_LIST_LOST = Code(
    "drop_in_loses_empty_list", "warning", "With a drop-in directory the kubelet forgets `enforceNodeAllocatable: []`."
)

OLDEST_MINOR, NEWEST_MINOR = 9, 37
DROP_IN_VARIABLE = "KUBELET_CONFIG_DROPIN_DIR_ALPHA"
_GIVE_UP_DROP_INS = "By hand, move what the drop-ins set to the main file, and then remove --config-dir."
_PERIOD = "cpuManagerReconcilePeriod"
_DEFAULT_EVICTION = {"memory.available": "100Mi"}


@dataclass(frozen=True)
class RunningKubelet:
    """A process that got through its start. `version` is None if it did not tell."""

    flags: Sequence[str]
    version: Version | None


@dataclass(frozen=True)
class KubeletInputs:
    """`config` is None without `--config`; a drop-in's document is None if its file is empty."""

    version: Version
    flags: Sequence[str]
    config: Mapping[str, Any] | None
    drop_ins: Sequence[tuple[str, Mapping[str, Any] | None]] = ()
    config_path: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)
    distribution: str = "kubernetes"
    workload_partitioning: bool = False  # OpenShift's
    running: RunningKubelet | None = None

    @classmethod
    def from_settings(cls, version: Version, settings: Settings, distribution: str = "kubernetes") -> KubeletInputs:
        """A kubelet whose only configuration is a file with these settings."""
        return cls(version, (), {**HEADER, **settings}, config_path="the settings", distribution=distribution)

    @property
    def minor(self) -> int:
        """The minor version whose rules apply."""
        return NEWEST_MINOR if self.version.at_least(1, NEWEST_MINOR) else self.version.minor

    @property
    def is_openshift4(self) -> bool:
        return self._is_openshift and self.minor > 11

    @property
    def build(self) -> Build:
        is_newer = self.version.at_least(1, NEWEST_MINOR + 1)
        may_differ = is_newer or self._is_openshift or bool(self.version.suffix)
        return Build(self.minor, may_differ, self._is_openshift, self._proven_flags)

    @property
    def _is_openshift(self) -> bool:
        return self.distribution.lower().startswith(("openshift", "okd"))

    @property
    def _proven_flags(self) -> frozenset[str]:
        """After a package upgrade the process is older than the program, and proves nothing about it."""
        if self.running is None or self.running.version not in (None, self.version):
            return frozenset()
        names = {flag.name for flag in parse_flags(self.running.flags) if flag.name not in MODELLED_FLAGS}
        removed = {name for name in names if name in LIFETIMES and self.minor >= LIFETIMES[name].stop}
        return frozenset(names if self.running.version else names - removed)


@dataclass(frozen=True)
class Effective:
    """`settings` is as written, but a period of zero in a file is the default that it stands for.

    `config` has defaults and related fields too, and no value of a wrong type.
    """

    settings: Settings
    config: dict[str, Any]
    sources: dict[str, str]
    findings: tuple[Finding, ...]
    minor: int

    def gate(self, name: str) -> bool:
        return gate_enabled(name, self.config.get("featureGates", {}), self.minor)

    def where(self, name: str) -> str:
        """A field and its source, to begin a sentence with."""
        source = self.sources.get(name)
        return name if source is None else f"{name} ({'a flag' if source == 'flag' else source})"


def drop_in_order(paths: Iterable[str]) -> list[str]:
    """The files that the kubelet reads, in its order: `*.conf`, depth first, names compared as bytes."""
    return sorted((path for path in paths if path.endswith(".conf")), key=lambda path: path.split("/"))


def resolve(inputs: KubeletInputs) -> Effective:
    require_few(inputs.drop_ins, "drop-ins")
    layers = _Layers(inputs)
    layers.read_file()
    layers.read_drop_ins()
    layers.read_flags()
    values, sources = layers.values, layers.sources
    config = {**DEFAULTS, **{name: value for name, value in values.items() if not type_findings(name, value, "")}}
    if inputs.minor < 22 and "reservedSystemCPUs" in config:
        config["reservedSystemCPUs"] = without_skipped_ranges(config["reservedSystemCPUs"])
    if go_boolean(last_value(inputs.flags, "experimental-allocatable-ignore-eviction")):
        config["evictionHard"] = {}
    return Effective(
        settings={name: copy.deepcopy(values[name]) for name in FIELDS if name in values},
        config=config,
        sources={name: sources[name] for name in values if name in sources},
        findings=tuple(layers.findings),
        minor=inputs.minor,
    )


class _Layers:
    """Lays each source over those before it."""

    def __init__(self, inputs: KubeletInputs) -> None:
        self.inputs = inputs
        self.minor = inputs.minor
        self.values: dict[str, Any] = {}
        self.sources: dict[str, str] = {}
        self.findings: list[Finding] = []
        self._judged_gates: set[tuple[str, bool]] = set()
        self._gate_sources: dict[str, str] = {}

    def read_file(self) -> None:
        if self.inputs.config is not None:
            path = self.inputs.config_path or "the configuration file"
            values, findings = read_document(self.inputs.config, path, self.minor)
            self.findings += findings
            self.values = {name: _with_zero_values(name, value) for name, value in values.items() if value is not None}
            self._note_sources(values, path)
            self._apply_defaults()
        eviction = self.values.get("evictionHard")
        # From 1.26 the default is filled in while loading the file, so a kubelet without a file has none.
        if eviction is None and (self.inputs.config is not None or self.minor < 26):
            self.values["evictionHard"] = dict(_DEFAULT_EVICTION)
        elif isinstance(eviction, Mapping) and self.values.get("mergeDefaultEvictionSettings"):
            self.values["evictionHard"] = {**_DEFAULT_EVICTION, **eviction}

    def read_drop_ins(self) -> None:
        self.findings += _drop_in_support(self.inputs) + _lost_empty_list(self.inputs)
        if self.minor < 28 or not self.inputs.drop_ins:
            return
        # Before 1.32 the drop-ins are merged with each other and then laid over the file, by a decoder that
        # ignores case. So `null` can take back only what an earlier drop-in set.
        in_two_steps = self.minor < 32
        merged = {} if in_two_steps else self.values
        file_sources = dict(self.sources)
        for path, document in self.inputs.drop_ins:
            values, findings = read_document(document, path, self.minor, any_case=in_two_steps)
            self.findings += findings
            merged = _merge_patch(merged, values)
            for name in (name for name in values if isinstance(merged.get(name), Mapping)):
                require_few(merged[name], f"entries of {name} in the drop-ins")
            self._note_sources(values, path)
        if in_two_steps:
            self.sources.update({name: path for name, path in file_sources.items() if name not in merged})
            self.values = _merge_patch(self.values, merged)
        else:
            self.values = merged
            self._apply_defaults()

    def read_flags(self) -> None:
        values, findings = read_command_line(self.inputs.flags, self.inputs.build)
        self.findings += findings
        self._note_sources(values, "flag")
        # A map flag replaces the whole map. Only the gates merge.
        if "featureGates" in values and isinstance(self.values.get("featureGates"), Mapping):
            values["featureGates"] = {**self.values["featureGates"], **values["featureGates"]}
        self.values.update(values)
        self._judge_gates()

    def _note_sources(self, values: Mapping[str, Any], source: str) -> None:
        self.sources.update(dict.fromkeys(values, source))
        if isinstance(values.get("featureGates"), Mapping):
            where = "--feature-gates" if source == "flag" else source
            self._gate_sources.update(dict.fromkeys(map(str, values["featureGates"]), where))

    def _apply_defaults(self) -> None:
        self.values = {name: value for name, value in self.values.items() if name not in DEFAULTS or value != ""}
        # kubeadm writes zero. As a flag, which comes after this, zero stays zero.
        if same_value(_PERIOD, self.values.get(_PERIOD), "0s"):
            self.values[_PERIOD] = DEFAULTS[_PERIOD]
        # From 1.32 defaulting checks the gates, before a later source can correct them.
        if self.minor >= 32:
            self._judge_gates()

    def _judge_gates(self) -> None:
        gates = self.values.get("featureGates")
        gates = {name: on for name, on in gates.items() if isinstance(on, bool)} if isinstance(gates, Mapping) else {}
        self.findings += [finding for finding in dependency_findings(gates, self.minor) if finding not in self.findings]
        for name, enabled in gates.items():
            if (name, enabled) not in self._judged_gates:
                self._judged_gates.add((name, enabled))
                where = self._gate_sources[name]
                self.findings += gate_findings({name: enabled}, self.minor, where, self.inputs.is_openshift4)


def _with_zero_values(name: str, value: Any) -> Any:
    """In the main file `key: null` does not remove the key: it gives it Go's zero value."""
    if not isinstance(value, Mapping):
        return value
    zero = False if name == "featureGates" else ""
    return {str(key): zero if item is None else item for key, item in value.items()}


def _merge_patch(base: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, Mapping):
            earlier = merged[name] if isinstance(merged.get(name), Mapping) else {}
            pairs = {**earlier, **{str(key): item for key, item in value.items()}}
            merged[name] = {key: item for key, item in pairs.items() if item is not None}
        else:
            merged[name] = value
    return merged


def _drop_in_support(inputs: KubeletInputs) -> list[Finding]:
    directory = last_value(inputs.flags, "config-dir")
    if inputs.minor < 28 and (inputs.drop_ins or directory is not None):
        message = f"Kubelet {inputs.version} has no --config-dir: it exists from 1.28."
        return [DROP_INS_UNSUPPORTED.finding(message, _GIVE_UP_DROP_INS)]
    if inputs.minor < 30 and (inputs.drop_ins or directory) and DROP_IN_VARIABLE not in inputs.environment:
        message = f"Kubelet {inputs.version} refuses --config-dir unless {DROP_IN_VARIABLE} is in its environment."
        return [DROP_INS_UNSUPPORTED.finding(message, f"Edit the unit by hand and set {DROP_IN_VARIABLE}=on.")]
    if inputs.minor == 28 and inputs.drop_ins:
        message = f"Kubelet {inputs.version} may reset fields that a drop-in does not name, so the result is unknown."
        return [DROP_IN_RESETS.finding(message, _GIVE_UP_DROP_INS)]
    return []


def _lost_empty_list(inputs: KubeletInputs) -> list[Finding]:
    """From 1.32 the merge drops the main file's empty lists and applies defaults again, even with no drop-in."""
    if inputs.minor < 32 or not (inputs.drop_ins or last_value(inputs.flags, "config-dir")):
        return []
    main, *drop_ins = [
        document if isinstance(document, Mapping) else {}
        for document in (inputs.config, *(document for __, document in inputs.drop_ins))
    ]
    set_again = any(document.get("enforceNodeAllocatable") is not None for document in drop_ins)
    has_flag = last_value(inputs.flags, "enforce-node-allocatable") is not None
    if main.get("enforceNodeAllocatable") != [] or set_again or has_flag:
        return []
    has_cgroups = go_boolean(last_value(inputs.flags, "cgroups-per-qos"))
    if has_cgroups is None:
        has_cgroups = {key: item for found in (main, *drop_ins) for key, item in found.items()}.get("cgroupsPerQOS")
    severity: Severity = "error" if has_cgroups is False else "warning"
    result = "which is fatal without cgroupsPerQOS" if has_cgroups is False else "so it limits the pods' cgroup"
    return [
        EMPTY_LIST_LOST.finding(
            f"With --config-dir, kubelet {inputs.version} takes `enforceNodeAllocatable: []` in"
            f" {inputs.config_path or 'the configuration file'} for the default [pods], {result}.",
            "Edit that file by hand and write `enforceNodeAllocatable: [none]`.",
            severity=severity,
        )
    ]
