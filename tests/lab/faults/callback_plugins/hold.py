"""Holds ansible-playbook before the task that $LAB_HOLD_TASK names, for as long as the file $LAB_HOLD_FILE exists."""

import os
import time
from pathlib import Path

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "hold"

    def v2_playbook_on_task_start(self, task, is_conditional):
        if task.name == os.environ.get("LAB_HOLD_TASK"):
            del os.environ["LAB_HOLD_TASK"]  # only the first time
            held = Path(os.environ["LAB_HOLD_FILE"])
            held.touch()
            while held.exists():
                time.sleep(0.05)
