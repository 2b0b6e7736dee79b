"""Keys of config.yaml that look as if they set something for the kubelet. RKE2 and K3s start regardless."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._common.findings import Finding
from ..._formats.documents import load_pairs
from ..._kubelet.documents import KEY_IGNORED
from ..._kubelet.flags import FLAG_OF_FIELD
from .files import Installation
from .k3s_config import APPENDS, JOINED, REPLACES


def _letters(key: str) -> str:
    return re.sub("[^a-z]", "", key.lower())


_LOOKALIKES = {
    "kubeletarg",
    "kubeletargs",
    "kubeletextraargs",
    *map(_letters, [*FLAG_OF_FIELD, *FLAG_OF_FIELD.values()]),
}


def lookalike_keys(installation: Installation) -> Iterator[Finding]:
    program = installation.program
    for path, text in installation.files.items():
        for key in dict.fromkeys(str(key) for key, __ in load_pairs(text, path)):
            if key.startswith(JOINED):
                shown = "=".join(key.split("=")[:2])  # what follows is a value
                yield KEY_IGNORED.finding(
                    f"`{shown}` in {path} is no key of {program}. It reaches the kubelet only because {program} joins"
                    f" each key to its value, and the list {REPLACES} neither holds nor replaces it.",
                    f"Edit that file by hand, and write it as a `name=value` item of the list {REPLACES}.",
                )
            elif key not in (REPLACES, APPENDS) and _letters(name := key.partition("=")[0]) in _LOOKALIKES:
                yield KEY_IGNORED.finding(
                    f"{program} ignores `{name}` in {path}: it takes the kubelet's flags from the list {REPLACES}.",
                    "Remove that key, and run `rollout` with the settings that it was meant to make.",
                )
