"""Before each task, writes its name to $LAB_PAUSE_FILE and holds ansible-playbook until that file is removed."""

import os
import time
from pathlib import Path

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "pause"

    def v2_playbook_on_task_start(self, task, is_conditional):
        if task.action.startswith("nodeops.") or task.action.endswith(".reboot"):
            paused = Path(os.environ["LAB_PAUSE_FILE"])
            draft = paused.with_suffix(".new")
            draft.write_text(task.name)
            draft.rename(paused)
            while paused.exists():
                time.sleep(0.02)
