"""Stands in for a large cluster: setting up each plan, or check of a wave, keeps the CPU busy for some seconds."""

import time

from ansible.plugins.callback import CallbackBase
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.problem import Problem

SECONDS = 8
set_up = Problem.__init__


def set_up_slowly(*arguments, **options):
    until = time.monotonic() + SECONDS
    while time.monotonic() < until:
        pass
    set_up(*arguments, **options)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "slow_planner"

    def v2_playbook_on_start(self, playbook):
        Problem.__init__ = set_up_slowly
