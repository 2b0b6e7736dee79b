"""The settings of one node while they are being chosen. What the user gave is never replaced."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._common.findings import Code, Finding
from ..effective import Effective
from ..fields import DEFAULTS, Settings
from ..machine import Machine
from ..settings import merge_settings

TOO_SMALL = Code("node_too_small", "error", "The node has too few cores or too little memory for what is asked.")
NOT_POSSIBLE = Code("sizing_not_possible", "error", "This kubelet cannot take a value that we would work out for it.")
OUTRANKED = Code("profile_outranked", "info", "A value that is given takes the place of the profile's.")


class Draft:
    """A name is a field or `field.key`."""

    def __init__(self, given: Settings, effective: Effective, machine: Machine, knows_layout: bool) -> None:
        self.knows_layout = knows_layout
        self.given = given
        self.before = effective
        self.machine = machine
        self.minor = effective.minor
        self.settings = dict(given)
        self.findings: list[Finding] = []

    @property
    def after(self) -> Effective:
        return replace(self.before, config={**DEFAULTS, **merge_settings(self.before.config, self.settings)})

    def is_given(self, name: str) -> bool:
        """Removing a whole map decides each of its keys."""
        field, __, key = name.partition(".")
        return field in self.given and (not key or self.given[field] is None or key in self.given[field])

    def given_value(self, name: str) -> Any:
        return _look_up(self.given, name)

    def value(self, name: str) -> Any:
        """What the kubelet would have, as things stand."""
        return _look_up(self.after.config, name)

    def choose(self, name: str, value: Any) -> None:
        if not self.is_given(name):
            field, __, key = name.partition(".")
            self.settings[field] = {**self.settings.get(field, {}), key: value} if key else value

    def explain(self, code: Code, message: str, remedy: str = "None needed.") -> None:
        """Nodes that are alike get the same words, so that a report folds them into one line."""
        self.findings.append(code.finding(message, remedy))


def _look_up(settings: Mapping[str, Any], name: str) -> Any:
    field, __, key = name.partition(".")
    return (settings.get(field) or {}).get(key) if key else settings.get(field)
