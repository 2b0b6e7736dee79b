"""What the kubelet takes from its command line, and the arguments that it refuses."""

from __future__ import annotations

import csv
import unicodedata
from collections.abc import Sequence
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._common.wording import shown
from .fields import FLAG_OF_RELATED_FIELD, MAP_FIELDS, go_boolean
from .flag_names import FLAG_INVALID, MODELLED_FLAGS, Build, unknown_flag
from .flags import FIELD_OF_FLAG, Flag, parse_flags, parse_pairs, parse_reserved_memory, settings_from_flags
from .known_flags import BOOLEAN_FLAGS, VALUE_FLAGS
from .limits import MOST_ARGUMENTS, require_few
from .quantity import parse_duration, parse_quantity

WRONG_DASH = Code("flag_wrong_dash", "error", "An argument has a typographic dash in place of hyphens.")
LITERAL_QUOTES = Code("flag_literal_quotes", "warning", "Quote characters reach the kubelet as part of a value.")

_BY_HAND = "Edit the kubelet's arguments by hand and"
_QUOTES = "\"'\u2018\u2019\u201c\u201d"  # typographic ones too


def read_command_line(args: Sequence[str], build: Build) -> tuple[dict[str, Any], list[Finding]]:
    require_few(args, "arguments of the kubelet", MOST_ARGUMENTS)
    flags = parse_flags(args)
    values = settings_from_flags(args)
    for flag in flags:
        if flag.name == "eviction-hard":
            values.setdefault("evictionHard", {}).update(parse_pairs(flag.value, separator="<")[0])
        elif flag.name == "enforce-node-allocatable":
            values.setdefault("enforceNodeAllocatable", []).extend(_csv_items(flag.value))
        elif flag.name == "cgroups-per-qos":
            values["cgroupsPerQOS"] = go_boolean(flag.value) is not False
        else:
            values.update({field: flag.value for field, name in FLAG_OF_RELATED_FIELD.items() if name == flag.name})
    for field, value in values.items():
        if isinstance(value, dict | list):
            require_few(value, f"entries of {field} in the kubelet's arguments")
    findings = _stray_arguments(args, flags)
    for previous, flag in zip([None, *flags], flags, strict=False):
        argument = args[flag.index]
        if not build.has(flag.name):
            findings += _wrong_dash(argument) or [unknown_flag(flag, argument, previous, build)]
        elif flag.name in VALUE_FLAGS and flag.width == 1 and argument.replace("_", "-").lstrip("-") == flag.name:
            message = f"The last argument, {argument}, has no value, which stops the kubelet."
            findings.append(FLAG_INVALID.finding(message, f"{_BY_HAND} give it one, or remove it."))
        else:
            findings += _value_findings(flag, build.minor)
    return values, findings


def _csv_items(text: str) -> list[str]:
    """The kubelet reads a list flag as one line of CSV, so quotes around an item are not part of it."""
    try:
        return next(csv.reader([text], strict=True))
    except csv.Error:
        return [text]


def _stray_arguments(args: Sequence[str], flags: Sequence[Flag]) -> list[Finding]:
    used = {index for flag in flags for index in range(flag.index, flag.index + flag.width)}
    name_at = {flag.index: flag.name for flag in flags}
    findings, before = [], None
    for index, argument in enumerate(args):
        before = name_at.get(index, before)
        if index in used or argument == "--":
            continue
        if wrong_dash := _wrong_dash(argument):
            findings += wrong_dash
        elif before is not None:
            # Words before the first flag name the program. A stray word is not shown: it could be a secret.
            findings.append(
                FLAG_INVALID.finding(
                    f"An argument after {shown('--' + before)} is not a flag, which stops the kubelet.",
                    f"{_BY_HAND} look for a missing `--`, a space inside a value, or quotes that no shell removes.",
                )
            )
    return findings


def _wrong_dash(argument: str) -> list[Finding]:
    name = argument.partition("=")[0].partition(" ")[0]
    for character in name:
        if character != "-" and (unicodedata.category(character) == "Pd" or character == "\N{MINUS SIGN}"):
            described = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
            message = f"The argument {shown(name)} has the character {described}, which stops the kubelet."
            return [WRONG_DASH.finding(message, f"{_BY_HAND} type it with plain hyphens, two at the start.")]
    return []


def _value_findings(flag: Flag, minor: int) -> list[Finding]:
    if flag.name in BOOLEAN_FLAGS and flag.name != "version" and go_boolean(flag.value) is None:
        message = f"--{flag.name} has a value that is neither true nor false, which stops the kubelet."
        return [FLAG_INVALID.finding(message, f"{_BY_HAND} write true or false.")]
    if flag.name not in MODELLED_FLAGS:
        return []
    findings = []
    subject = f"--{flag.name} has the value {shown(flag.value)}"
    if quote := next((character for character in flag.value if character in _QUOTES), None):
        findings.append(
            LITERAL_QUOTES.finding(
                f"{subject}: the {unicodedata.name(quote).lower()} ({quote}) is part of it.",
                f"{_BY_HAND} remove the inner quotes: no shell strips them here.",
            )
        )
    if form := _missed_form(flag, minor):
        findings.append(
            FLAG_INVALID.finding(f"{subject}, which the kubelet cannot parse.", f"{_BY_HAND} write {form}.")
        )
    return findings


def _missed_form(flag: Flag, minor: int) -> str | None:
    """How the value should look, if it does not."""
    field = FIELD_OF_FLAG.get(flag.name)
    if field == "cpuManagerPolicyOptions" or (field == "topologyManagerPolicyOptions" and minor < 30):
        one_pair = "=" in flag.value and "," not in flag.value
        return None if one_pair else "one name=value, and repeat the flag for each option"
    if field in MAP_FIELDS:
        pairs, malformed = parse_pairs(flag.value)
        if field == "featureGates":
            return "Name=true,Other=false" if malformed or None in map(go_boolean, pairs.values()) else None
        return "name=value,name=value" if malformed else None
    if flag.name == "eviction-hard":
        return "signal<amount,signal<amount" if parse_pairs(flag.value, separator="<")[1] else None
    if field == "reservedMemory":
        if ";" in flag.value and minor < 24:
            return "one NUMA node, and repeat the flag for each"
        return None if _is_reserved_memory(flag.value) else "NUMA:resource=amount, such as 0:memory=1Gi"
    if field == "cpuManagerReconcilePeriod":
        try:
            parse_duration(flag.value)
        except CpuManagerError:
            return "a number with a unit, such as 10s"
    return None


def _is_reserved_memory(text: str) -> bool:
    reservations = parse_reserved_memory(text)
    try:
        for reservation in reservations or []:
            for amount in reservation["limits"].values():
                parse_quantity(amount)
    except CpuManagerError:
        return False
    return reservations is not None
