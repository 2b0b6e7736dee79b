"""Kubelet versions."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._common.errors import CpuManagerError
from .._common.wording import shown

_VERSION = re.compile(r"(?:Kubernetes )?v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?([-+][\w.+-]*)?")


@dataclass(frozen=True, order=True)
class Version:
    major: int
    minor: int
    patch: int = 0
    suffix: str = field(default="", compare=False)

    @classmethod
    def parse(cls, text: object) -> Version:
        """Takes `1.31`, `v1.31.4+rke2r1` and the output of `kubelet --version`."""
        if isinstance(text, Version):
            return text
        # A YAML number is refused: 1.30 would arrive as 1.3.
        match = _VERSION.fullmatch(text.strip()) if isinstance(text, str) else None
        if not match:
            raise CpuManagerError(
                f"{shown(text)} is not a kubelet version.", 'Write it as a quoted string, such as "1.30" or "v1.31.4".'
            )
        return cls(int(match[1]), int(match[2]), int(match[3] or 0), match[4] or "")

    def at_least(self, major: int, minor: int, patch: int = 0) -> bool:
        return (self.major, self.minor, self.patch) >= (major, minor, patch)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}{self.suffix}"
