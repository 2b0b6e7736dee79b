"""What lies beside the lock in its ConfigMap: how far its holder is, and a request that it stop.

Each names its run, and goes with that run's lock. So a request cannot stop a later run.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import ClassVar, TypeVar

VERSION = 1

AnyNote = TypeVar("AnyNote", bound="Note")


@dataclass(frozen=True)
class Note:
    key: ClassVar[str]

    run_id: str

    def as_data(self) -> dict[str, str]:
        return {self.key: json.dumps({"version": VERSION, **asdict(self)})}

    @classmethod
    def of_run(cls: type[AnyNote], data: Mapping[str, str], run_id: str) -> AnyNote | None:
        """None also if it is damaged or of another version."""
        try:
            stored = json.loads(data[cls.key])
            return cls(**stored) if (stored.pop("version"), stored["run_id"]) == (VERSION, run_id) else None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return None


@dataclass(frozen=True)
class Progress(Note):
    """Only a run that looks for a request to stop leaves this."""

    key = "progress"

    playbook: str
    status: str


@dataclass(frozen=True)
class StopRequest(Note):
    key = "stop"

    asked_by: str
    asked_at: str
