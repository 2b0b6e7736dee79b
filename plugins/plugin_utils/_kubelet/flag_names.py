"""Does this kubelet have a flag of that name?"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .._common.findings import Code, Finding
from .._common.wording import nearest, shown
from .fields import FLAG_OF_RELATED_FIELD, MAP_FIELDS
from .flags import FIELD_OF_FLAG, Flag
from .known_flags import LIFETIMES, OPENSHIFT_FLAGS, flags_of
from .remedies import set_to

FLAG_INVALID = Code("flag_invalid", "error", "The kubelet cannot parse one of its arguments.")
FLAG_UNKNOWN = Code("flag_unknown", "warning", "A vendor's or a newer kubelet is given a flag that upstream's lacks.")

MODELLED_FLAGS = (*FIELD_OF_FLAG, *FLAG_OF_RELATED_FIELD.values())
# Below this, real flags of other features start to look like misspellings of ours.
_MISSPELT = 0.88
_LIST_FLAGS = frozenset(
    {
        *(flag for flag, field in FIELD_OF_FLAG.items() if field in MAP_FIELDS),
        *(flag for flag in LIFETIMES if flag.startswith("eviction-") and not flag.endswith("period")),
        *("eviction-soft-grace-period", "reserved-cpus", "reserved-memory", "enforce-node-allocatable"),
        *("node-labels", "register-with-taints", "tls-cipher-suites", "allowed-unsafe-sysctls", "cluster-dns"),
    }
)


@dataclass(frozen=True)
class Build:
    """The program that parses the flags. `proven` are the flags that it is seen to run with."""

    minor: int
    may_differ: bool = False  # from upstream's release of that minor version
    is_openshift: bool = False
    proven: Collection[str] = ()

    def has(self, name: str) -> bool:
        is_upstream = self.minor in LIFETIMES.get(name, ())
        return is_upstream or name in self.proven or (self.is_openshift and name in OPENSHIFT_FLAGS)


def unknown_flag(flag: Flag, argument: str, previous: Flag | None, build: Build) -> Finding:
    """`argument` is the flag as it is written. Its value is not shown: it could be a secret."""
    written = argument.partition("=")[0].partition(" ")[0]
    lacks = f"Kubelet 1.{build.minor} has no flag {shown(written)}"
    remove = "Edit the kubelet's arguments by hand and remove it."
    lifetime = LIFETIMES.get(flag.name)
    is_certain = not build.may_differ
    if lifetime and build.minor >= lifetime.stop:
        message, remedy = f"{lacks}: it was removed in 1.{lifetime.stop}.", remove
    elif lifetime:
        message, field = f"{lacks}: it exists from 1.{lifetime.start}.", FIELD_OF_FLAG.get(flag.name)
        remedy = set_to({field: None}) if field else remove
        is_certain = is_certain or field is not None
    elif meant := nearest(written, filter(build.has, MODELLED_FLAGS), _MISSPELT):
        message, remedy = f"{lacks}.", f"Edit the kubelet's arguments by hand and write --{meant}=VALUE."
        is_certain = True  # no vendor adds a flag that is all but the same as one of these
    elif meant := nearest(written, flags_of(build.minor), _MISSPELT):
        message, remedy = f"{lacks}.", f"Edit the kubelet's arguments by hand and write --{meant}, or remove it."
    elif previous and previous.name in _LIST_FLAGS:
        message = f"{lacks}. It may be a part of --{previous.name} that was split off at a comma."
        remedy = (
            f"Edit the kubelet's arguments by hand: remove it, or join it to --{previous.name}."
            " For K3s and RKE2, write kubelet-arg as a YAML list with one flag in each item."
        )
    else:
        message, remedy = f"{lacks}.", remove
    if is_certain:
        return FLAG_INVALID.finding(message, remedy)
    doubt = "That holds for upstream's release; this is another build, and it is not seen to run with that flag."
    return FLAG_UNKNOWN.finding(f"{message} {doubt}", remedy)
