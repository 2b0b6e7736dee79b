"""Runs a step that talks to the API server."""

from __future__ import annotations

from ..plugin_utils._actions.step import StepAction
from ..plugin_utils._cluster.connection import preload

# Ansible loads this file before it forks, so the client is not imported again for each wave.
preload()


class ActionModule(StepAction):
    pass
