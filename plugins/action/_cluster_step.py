"""Runs a step that talks to the API server."""

from __future__ import annotations

from ..plugin_utils._cluster.connection import preload
from ..plugin_utils._run.step import StepAction
from ..plugin_utils._run.steps import apply, drain, plan, verify  # noqa: F401

# Ansible loads this file before it forks, so what is imported here is not imported again for each wave.
preload()


class ActionModule(StepAction):
    pass
