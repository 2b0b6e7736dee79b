"""What a user can leave to us."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

AUTO = "auto"
PROFILES = ("pinned", "numa")


@dataclass(frozen=True)
class Sizing:
    """The fields are named as the variables are."""

    reserved_cores_per_numa: int | None = None
    reserved_memory: str | None = None  # AUTO
    profile: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    def __bool__(self) -> bool:
        return bool(self.given)
