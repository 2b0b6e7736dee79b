"""RKE gives Windows workers the Linux nodes' kubelet arguments, unless they have some of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import labels_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from .arguments import with_flags
from .rke_cluster import ExtraArgs, ExtraArgsArray

WOULD_INHERIT = Code("windows_would_inherit", "error", "RKE1 would give the new arguments to Windows workers too.")

# Each map is inherited by itself. With its name goes an entry that makes it count and does no harm.
_SECTIONS = (("extra_args", 'v: "2"'), ("extra_args_array", "v: []"))

Sections = tuple[ExtraArgs, ExtraArgsArray]


def is_windows(node: Json) -> bool:
    return any(labels_of(node).get(label) == "windows" for label in ("kubernetes.io/os", "beta.kubernetes.io/os"))


def names_of_workers(nodes: Iterable[Json]) -> list[str]:
    return [name_of(node) for node in nodes if is_windows(node)]


def require_own_arguments(
    linux: Sections, windows: Sections, names: Collection[str], flags: Sequence[str], place: str, workers: str
) -> None:
    """Raises if giving `flags` for `names` in `linux` would reach the Windows workers."""
    inherited = [
        f"win_{section} to a copy of {section}" if before else f"win_{section} to {{{harmless}}}"
        for (section, harmless), before, after, own in zip(
            _SECTIONS, linux, with_flags(*linux, names, flags), windows, strict=True
        )
        if before != after and not own
    ]
    if inherited:
        raise CpuManagerError(
            f"RKE would give the new arguments to {workers} too. We can neither predict the start of a kubelet on "
            "Windows nor reset its state.",
            f"Under services.kubelet in {place}, set {' and '.join(inherited)}. Then run again.",
            WOULD_INHERIT,
        )
