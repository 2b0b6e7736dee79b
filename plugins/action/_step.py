"""Runs a step that works on a host or on the controller."""

from __future__ import annotations

from ..plugin_utils._actions.step import StepAction


class ActionModule(StepAction):
    pass
