"""What the kubelet takes from its command line, and the arguments that it refuses."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._common.wording import nearest, shown
from .fields import FLAG_OF_RELATED_FIELD, MAP_FIELDS, SINCE_MINOR, go_boolean
from .flags import FIELD_OF_FLAG, Flag, parse_flags, parse_pairs, parse_reserved_memory, settings_from_flags
from .quantity import parse_duration, parse_quantity

FLAG_INVALID = Code("flag_invalid", "error", "The kubelet cannot parse one of its arguments.")
WRONG_DASH = Code("flag_wrong_dash", "error", "An argument has a typographic dash in place of hyphens.")
LITERAL_QUOTES = Code("flag_literal_quotes", "warning", "Quote characters reach the kubelet as part of a value.")

_QUOTES = "\"'‘’“”"
_KNOWN_FLAGS = (*FIELD_OF_FLAG, *FLAG_OF_RELATED_FIELD.values())
# Below this, real flags of other features start to look like misspellings of ours.
_MISSPELT = 0.88


def read_command_line(args: Sequence[str], minor: int) -> tuple[dict[str, Any], list[Finding]]:
    flags = parse_flags(args)
    values = settings_from_flags(args)
    for flag in flags:
        if flag.name == "eviction-hard":
            values.setdefault("evictionHard", {}).update(parse_pairs(flag.value, separator="<")[0])
        else:
            values.update({field: flag.value for field, name in FLAG_OF_RELATED_FIELD.items() if name == flag.name})
    findings = _stray_arguments(args, flags)
    for flag in flags:
        findings += _name_findings(flag, args[flag.index], minor) or _value_findings(flag, minor)
    return values, findings


def _stray_arguments(args: Sequence[str], flags: Sequence[Flag]) -> list[Finding]:
    used = {index for flag in flags for index in range(flag.index, flag.index + flag.width)}
    findings = []
    for index, argument in enumerate(args):
        if index in used or argument == "--":
            continue
        if wrong_dash := _wrong_dash(argument):
            findings += wrong_dash
        elif flags and index > flags[0].index:
            # Words before the first flag name the program. A stray word is not shown: it could be a secret.
            before = [flag.name for flag in flags if flag.index < index][-1]
            findings.append(
                FLAG_INVALID.finding(
                    f"An argument after {shown('--' + before)} is not a flag, which stops the kubelet.",
                    "Look there for a missing `--`, a space inside a value, or quotes that no shell removes.",
                )
            )
    return findings


def _wrong_dash(argument: str) -> list[Finding]:
    name = argument.partition("=")[0].partition(" ")[0]
    for character in name:
        if character != "-" and (unicodedata.category(character) == "Pd" or character == "\N{MINUS SIGN}"):
            described = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
            message = f"The argument {shown(name)} has the character {described}, which stops the kubelet."
            return [WRONG_DASH.finding(message, "Type it again with plain hyphens, two at the start.")]
    return []


def _name_findings(flag: Flag, argument: str, minor: int) -> list[Finding]:
    since = SINCE_MINOR.get(FIELD_OF_FLAG.get(flag.name, ""), 0)
    if minor < since:
        message = f"Kubelet 1.{minor} has no flag --{flag.name}: it exists from 1.{since}."
        return [FLAG_INVALID.finding(message, "Remove it, or upgrade the kubelet first.")]
    if flag.name in _KNOWN_FLAGS:
        return []
    if wrong_dash := _wrong_dash(argument):
        return wrong_dash
    written = argument.partition("=")[0]
    meant = nearest(written.partition(" ")[0], _KNOWN_FLAGS, _MISSPELT)
    if meant is None:
        return []
    return [FLAG_INVALID.finding(f"The kubelet has no flag {shown(written)}.", f"Write --{meant}=VALUE.")]


def _value_findings(flag: Flag, minor: int) -> list[Finding]:
    if flag.name not in _KNOWN_FLAGS:
        return []
    findings = []
    subject = f"--{flag.name} has the value {shown(flag.value)}"
    if quote := next((character for character in flag.value if character in _QUOTES), None):
        findings.append(
            LITERAL_QUOTES.finding(
                f"{subject}: the {unicodedata.name(quote).lower()} ({quote}) is part of it.",
                "Remove the inner quotes: no shell strips them here.",
            )
        )
    if form := _missed_form(flag, minor):
        findings.append(FLAG_INVALID.finding(f"{subject}, which the kubelet cannot parse.", f"Write {form}."))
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
