"""RKE compares arguments as strings, so the container and its source must spell each of our flags the same way."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import yaml

from ..._kubelet.flags import FIELD_OF_FLAG, parse_flags, settings_from_flags
from ..._kubelet.settings import same_value
from .rke_cluster import ExtraArgs, ExtraArgsArray, render_flags

NAMES = frozenset(FIELD_OF_FLAG)


def ours(args: Sequence[str], names: Collection[str] = NAMES) -> list[str]:
    """The flags with these names, as RKE writes them."""
    return [f"--{flag.name}={flag.value}" for flag in parse_flags(args) if flag.name in names]


def names_in(args: Sequence[str]) -> set[str]:
    return {flag.name for flag in parse_flags(args)} & NAMES


def spelled_differently(first: Sequence[str], second: Sequence[str], names: Iterable[str] = NAMES) -> set[str]:
    return {name for name in names if sorted(ours(first, [name])) != sorted(ours(second, [name]))}


def meant_differently(first: Sequence[str], second: Sequence[str], names: Iterable[str] = NAMES) -> set[str]:
    left, right = settings_from_flags(first), settings_from_flags(second)
    fields = {name: FIELD_OF_FLAG[name] for name in names}
    return {name for name, field in fields.items() if not same_value(field, left.get(field), right.get(field))}


def overlaid(args: Sequence[str], names: Collection[str], source: Sequence[str]) -> list[str]:
    """Our flags of `args`, with those called `names` taken from `source` instead."""
    return ours(args, NAMES.difference(names)) + ours(source, names)


def with_flags(
    extra_args: ExtraArgs, extra_args_array: ExtraArgsArray, names: Iterable[str], flags: Sequence[str]
) -> tuple[ExtraArgs, ExtraArgsArray]:
    """Copies of both maps that give exactly `flags` for `names`. Only `extra_args` replaces a default of RKE's."""
    single, repeated = dict(extra_args), dict(extra_args_array)
    for name in sorted(spelled_differently(render_flags(single, repeated), flags, names)):
        for section in (single, repeated):
            for key in [key for key in section if key.replace("_", "-") == name and key != name]:
                del section[key]
        values = [flag.value for flag in parse_flags(flags) if flag.name == name]
        if values:
            single[name] = values[0]
        else:
            single.pop(name, None)
        if values[1:]:
            repeated[name] = values[1:]
        else:
            repeated.pop(name, None)
    return single, repeated


def as_yaml(names: Collection[str], flags: Sequence[str]) -> str:
    """`services.kubelet` with these flags, to be merged by hand."""
    single, repeated = with_flags({}, {}, names, flags)
    kubelet = {key: section for key, section in (("extra_args", single), ("extra_args_array", repeated)) if section}
    removed = [f"# Remove {name} from extra_args and extra_args_array.\n" for name in sorted(set(names) - set(single))]
    windows = [f"# With Windows workers, first set win_{key}, or they get {key} too.\n" for key in kubelet]
    text = yaml.safe_dump({"services": {"kubelet": kubelet}}, width=10_000) if kubelet else ""
    return "".join([text, *removed, *windows])


def flags_diff(place: str, before: Sequence[str], after: Sequence[str]) -> dict[str, str]:
    """For diff mode. Only our flags: what surrounds them holds secrets."""
    header = f"{place} (kubelet settings only)"
    texts = ["".join(f"{flag}\n" for flag in sorted(ours(flags))) for flags in (before, after)]
    return {"before_header": header, "after_header": header, "before": texts[0], "after": texts[1]}
