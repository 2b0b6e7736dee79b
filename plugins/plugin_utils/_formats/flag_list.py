"""Patches a list of kubelet arguments. Every format that holds flags gets its strings from here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._kubelet.flags import FLAG_OF_FIELD, MAP_FIELDS, Flag, flag_values, parse_flags, settings_from_flags
from .patches import unmet

_ONE_PAIR_PER_FLAG = ("cpuManagerPolicyOptions", "topologyManagerPolicyOptions")


@dataclass(frozen=True)
class FlagEdits:
    """`changed` maps an argument's index to its new text, or to None where it goes."""

    changed: dict[int, str | None] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)

    def kept(self, args: Sequence[str]) -> list[str]:
        edited = (self.changed.get(index, argument) for index, argument in enumerate(args))
        return [argument for argument in edited if argument is not None]


def patch_flags(args: Sequence[str], patch: Mapping[str, Any]) -> list[str]:
    edits = flag_edits(args, patch)
    kept = edits.kept(args)
    end = kept.index("--") if "--" in kept else len(kept)
    return kept[:end] + edits.added + kept[end:]


def flag_edits(args: Sequence[str], patch: Mapping[str, Any]) -> FlagEdits:
    edits = FlagEdits()
    all_flags = parse_flags(args)
    for name, value in unmet(settings_from_flags(args), patch).items():
        flags = [flag for flag in all_flags if flag.name == FLAG_OF_FIELD[name]]
        values = _new_values(name, [flag.value for flag in flags], value)
        for flag, new_value in zip(flags, values, strict=False):
            edits.changed.update(_rewritten(args, flag, new_value))
        edits.added.extend(f"--{FLAG_OF_FIELD[name]}={new}" for new in values[len(flags) :] if new is not None)
    return edits


def _new_values(name: str, old: list[str], value: Any) -> list[str | None]:
    """One for each flag that exists, None to remove it; then those to add."""
    if name in MAP_FIELDS and value is not None:
        return _new_pairs(name, old, value)
    values = flag_values(name, value)
    # The last flag is the one that counts, so it is the one that stays.
    return [*[None] * (len(old) - len(values)), *values]


def _new_pairs(name: str, old: list[str], changes: Mapping[str, Any]) -> list[str | None]:
    """Each pair stays in its own flag, since two flags may come from files with different owners."""
    groups = [[pair for pair in value.split(",") if pair] for value in old]
    untouched = [list(group) for group in groups]
    new = []
    for key, item in changes.items():
        written = flag_values(name, {key: item})
        for group in reversed(groups):
            for index in reversed(range(len(group))):
                if group[index].partition("=")[0].strip() == key:
                    group[index : index + 1] = written
                    written = []
        new += written
    if name == "cpuManagerPolicyOptions":
        # The kubelet does not split this flag on commas, so pairs joined by one were never valid.
        new += [pair for group in groups for pair in group[1:]]
        groups = [group[:1] for group in groups]
    if name in _ONE_PAIR_PER_FLAG:
        groups += [[pair] for pair in new]
    elif groups:
        groups[-1] += new
    else:
        groups = [new]
    return [
        old[index] if index < len(old) and group == untouched[index] else ",".join(group) or None
        for index, group in enumerate(groups)
    ]


def _rewritten(args: Sequence[str], flag: Flag, value: str | None) -> dict[int, str | None]:
    if value is None:
        return dict.fromkeys(range(flag.index, flag.index + flag.width))
    if value == flag.value:
        return {}
    if flag.width == 2:
        return {flag.index + 1: value}
    return {flag.index: f"{args[flag.index].partition('=')[0]}={value}"}
