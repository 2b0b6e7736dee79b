"""What a MachineConfig says about the kubelet. It also holds the pull secret, so its text never reaches a message."""

from __future__ import annotations

import base64
import contextlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._formats.documents import load_map
from ..._formats.env_file import read_variables
from ..._kubelet.cpuset import format_cpuset, parse_cpuset
from ..._kubelet.fields import FIELDS, Settings

UNREADABLE = Code("machine_config_unreadable", "error", "A file in a MachineConfig cannot be decoded.")

GROUP = "machineconfiguration.openshift.io"
ROLE_LABEL = f"{GROUP}/role"
KUBELET_CONF = "/etc/kubernetes/kubelet.conf"
SIZING_FILE = "/etc/node-sizing-enabled.env"
DEFAULT_SIZING = {"cpu": "500m", "memory": "1Gi", "ephemeral-storage": "1Gi"}
# Feature gates come from the cluster's FeatureGate, and systemReserved travels in the sizing file.
FILE_FIELDS = tuple(name for name in FIELDS if name not in ("featureGates", "systemReserved"))

_SIZING_VARIABLES = {
    "cpu": "SYSTEM_RESERVED_CPU",
    "memory": "SYSTEM_RESERVED_MEMORY",
    "ephemeral-storage": "SYSTEM_RESERVED_ES",
}
_LARGEST_FILE = 4 * 2**20


@dataclass(frozen=True)
class Outlook:
    """What a pool's nodes boot with. `sizing` is systemReserved, or None where each node works out its own.

    `isolated` has the CPU lists in the kernel's arguments. A plan has one only if it changes that of a profile.
    """

    settings: Settings = field(default_factory=dict)
    sizing: Mapping[str, str] | None = None
    nosmt: bool = False
    without_drop_ins: Outlook | None = None
    isolated: tuple[str, ...] = ()

    def isolates_otherwise(self, other: Outlook) -> bool:
        return bool(self.isolated and other.isolated) and set(self.isolated).isdisjoint(other.isolated)

    @property
    def generated(self) -> Outlook:
        """What kubelet.conf and the sizing file say, which is all that a KubeletConfig decides."""
        return self.without_drop_ins or self

    @property
    def all_settings(self) -> Settings:
        return {**self.settings, **({"systemReserved": dict(self.sizing)} if self.sizing else {})}


def path_of(kind: str, name: str | None = None) -> str:
    path = f"/apis/{GROUP}/v1/{kind.lower()}s"
    return path if name is None else f"{path}/{quote(name, safe='')}"


def spec_of(item: Json) -> Json:
    return item.get("spec") or {}


def settings_in(document: Mapping[str, Any]) -> Settings:
    """The operator writes out Go's zero values, which mean "not set"."""
    return {name: document[name] for name in FILE_FIELDS if document.get(name) and document[name] != "0s"}


def _files(config: Json) -> list[Json]:
    return ((spec_of(config).get("config") or {}).get("storage") or {}).get("files") or []


def file_paths(config: Json) -> list[str]:
    return [each.get("path") or "" for each in _files(config)]


def file_text(config: Json, path: str) -> str | None:
    entry = next((each for each in _files(config) if each.get("path") == path), None)
    if entry is None:
        return None
    try:
        return _decoded(entry.get("contents") or {})
    except (ValueError, zlib.error):
        raise CpuManagerError(
            f"{path} in the MachineConfig {name_of(config)} is not a data URL that can be decoded.",
            "Correct that MachineConfig.",
            UNREADABLE,
        ) from None


def _decoded(contents: Json) -> str:
    header, comma, payload = str(contents.get("source") or "data:,").partition(",")
    if not (header.startswith("data:") and comma):
        raise ValueError("not a data URL")
    content = unquote_to_bytes(payload)
    if header.endswith(";base64"):
        content = base64.b64decode(content)
    if contents.get("compression") == "gzip":
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        content = unpacker.decompress(content, _LARGEST_FILE)
        if not unpacker.eof:
            raise ValueError("cut off or too large")
    return content.decode()


def kubelet_conf(config: Json) -> dict[str, Any]:
    return load_map(file_text(config, KUBELET_CONF) or "", f"{KUBELET_CONF} in the MachineConfig {name_of(config)}")


def sizing_of(config: Json) -> dict[str, str] | None:
    variables = read_variables(file_text(config, SIZING_FILE) or "", SIZING_FILE)
    if variables.get("NODE_SIZING_ENABLED") == "true":
        return None
    moved = {resource: variables[name] for resource, name in _SIZING_VARIABLES.items() if variables.get(name)}
    left = kubelet_conf(config).get("systemReserved") or {}
    return {resource: moved.get(resource) or left.get(resource) or usual for resource, usual in DEFAULT_SIZING.items()}


def turns_smt_off(config: Json) -> bool:
    return any(word in ("nosmt", "nosmt=force", "mitigations=auto,nosmt") for word in _kernel_arguments(config))


def isolated_in(config: Json) -> tuple[str, ...]:
    """TuneD repeats a profile's isolated CPUs in rcu_nocbs, under every release and every other choice."""
    found = []
    for name, __, value in (word.partition("=") for word in _kernel_arguments(config)):
        if name == "rcu_nocbs" and value:
            with contextlib.suppress(CpuManagerError):  # the kernel knows more forms than a profile can have
                found.append(format_cpuset(parse_cpuset(value)))
    return tuple(found)


def _kernel_arguments(config: Json) -> list[str]:
    return " ".join(spec_of(config).get("kernelArguments") or ()).split()


def generated_outlook(rendered: Json) -> Outlook:
    settings = settings_in(kubelet_conf(rendered))
    return Outlook(settings, sizing_of(rendered), turns_smt_off(rendered), isolated=isolated_in(rendered))
