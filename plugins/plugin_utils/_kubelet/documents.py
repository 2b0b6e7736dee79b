"""What the kubelet takes from one configuration file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._common.wording import shown
from .fields import FIELDS, MAP_FIELDS, MODELLED_FIELDS, SINCE_MINOR
from .limits import MOST_ENTRIES, require_few
from .normalise import nearest_field
from .quantity import parse_duration, parse_quantity
from .remedies import set_to

NOT_A_CONFIGURATION = Code("config_invalid", "error", "A configuration file is empty or lacks its kind or apiVersion.")
WRONG_TYPE = Code("config_wrong_type", "error", "A value in a configuration file has a type that stops the kubelet.")
KEY_IGNORED = Code("config_key_ignored", "warning", "A key is misspelt, or too new for the program that reads it.")

HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
# Below this, real fields of other features start to look like misspellings of ours.
_MISSPELT = 0.8


def read_document(
    document: object, path: str, minor: int, any_case: bool = False
) -> tuple[dict[str, Any], list[Finding]]:
    """The modelled fields that this version reads, wrongly typed ones included."""
    if not isinstance(document, Mapping):
        return {}, [_invalid(f"{path} is empty or not a map, which stops the kubelet.")]
    findings = [
        _invalid(f"{path} lacks `{key}: {value}`, which stops the kubelet.")
        for key, value in HEADER.items()
        if document.get(key) != value
    ]
    field_of_key = {field.lower(): field for field in MODELLED_FIELDS} if any_case else {}
    values = {}
    for number, key in enumerate(sorted(filter(lambda key: isinstance(key, str), document))):
        field = field_of_key.get(key.lower(), key)
        if field not in MODELLED_FIELDS:
            findings += _misspelling(key, path) if number < MOST_ENTRIES else []  # the search is slow
        elif minor < SINCE_MINOR.get(field, 0):
            findings.append(
                KEY_IGNORED.finding(
                    f"Kubelet 1.{minor} ignores {field} in {path}: it exists from 1.{SINCE_MINOR[field]}.",
                    set_to({field: None}) if field in FIELDS else "Edit that file by hand and remove it.",
                )
            )
        else:
            values[field] = document[key]
            if isinstance(values[field], Mapping | list):
                require_few(values[field], f"entries of {field} in {path}")
            findings += type_findings(field, document[key], path)
    return values, findings


def type_findings(field: str, value: Any, path: str) -> list[Finding]:
    return [
        WRONG_TYPE.finding(
            f"{name} is {shown(found)} in {path}, which is fatal: it must be {kind}.",
            f"Edit that file by hand. {remedy}",
        )
        for name, found, kind, remedy in _type_errors(field, value)
    ]


def _type_errors(field: str, value: Any) -> list[tuple[str, Any, str, str]]:
    if value is None:
        return []
    if field == "reservedMemory":
        well_formed = isinstance(value, list | tuple) and all(map(_is_reservation, value))
        example = "Write it like [{numaNode: 0, limits: {memory: 1Gi}}]."
        return [] if well_formed else [(field, value, "a list of reservations", example)]
    if field == "cpuManagerReconcilePeriod":
        return [] if _parses(parse_duration, value) else [(field, value, "a duration", 'Write it like "10s".')]
    if field == "enforceNodeAllocatable":
        is_list = isinstance(value, list | tuple) and all(isinstance(item, str | None) for item in value)
        return [] if is_list else [(field, value, "a list of strings", "Write it like [pods].")]
    items = {field: value}
    if field in MAP_FIELDS or field == "evictionHard":
        if not isinstance(value, Mapping):
            return [(field, value, "a map", "Write one `key: value` for each entry.")]
        items = {f"{field}.{key}": item for key, item in value.items() if item is not None}
    if field in ("featureGates", "mergeDefaultEvictionSettings", "cgroupsPerQOS"):
        remedy = "Write true or false without quotes."
        return [(name, item, "a boolean", remedy) for name, item in items.items() if not isinstance(item, bool)]
    remedy = "Put quotes around the value: a bare number or boolean is not a string."
    return [(name, item, "a string", remedy) for name, item in items.items() if not isinstance(item, str)]


def _is_reservation(item: Any) -> bool:
    if not isinstance(item, Mapping):
        return False
    numa, limits = item.get("numaNode"), item.get("limits")
    if numa is not None and (not isinstance(numa, int) or isinstance(numa, bool)):
        return False
    return limits is None or (isinstance(limits, Mapping) and all(_parses(parse_quantity, q) for q in limits.values()))


def _parses(parse: Callable[[Any], Any], value: Any) -> bool:
    try:
        parse(value)
    except CpuManagerError:
        return False
    return True


def _misspelling(key: str, path: str) -> list[Finding]:
    meant = nearest_field(key, _MISSPELT)
    if meant not in FIELDS:
        return []
    return [
        KEY_IGNORED.finding(
            f"The kubelet ignores the key {shown(key)} in {path}; the real one is {meant}.",
            f"Edit that file by hand and remove the key; renaming it may stop the kubelet. Ask for {meant} in a"
            " change of its own, which is checked first.",
        )
    ]


def _invalid(message: str) -> Finding:
    header = " and ".join(f"`{key}: {value}`" for key, value in HEADER.items())
    return NOT_A_CONFIGURATION.finding(
        message, f"By hand, start the file with {header}, or remove it if it is a drop-in."
    )
