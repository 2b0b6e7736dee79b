"""Runs a step that works on a host or on the controller."""

from __future__ import annotations

from ..plugin_utils._distributions import all_flavors
from ..plugin_utils._run.step import StepAction
from ..plugin_utils._run.steps import survey  # noqa: F401

# Ansible loads this file before it forks, so what is imported here is not imported again for each host.
all_flavors()


class ActionModule(StepAction):
    pass
