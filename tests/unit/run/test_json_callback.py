import json
import os
import subprocess

from tests.lab.places import CHECKOUT

# A stand-in for ansible.posix.json, which also prints one document when the run ends.
CALLBACK = """
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "json"

    def v2_playbook_on_stats(self, stats):
        self._display.display('{"failed": %d}' % len(stats.failures))
"""


def test_a_json_callback_has_standard_output_to_itself(tmp_path):
    (tmp_path / "json.py").write_text(CALLBACK)
    environment = {**os.environ, "ANSIBLE_CALLBACK_PLUGINS": str(tmp_path), "ANSIBLE_STDOUT_CALLBACK": "json"}
    environment["ANSIBLE_COLLECTIONS_PATH"] = str(CHECKOUT / ".build/collections")
    command = ["ansible-playbook", "nodeops.cpu_manager.audit", "-e", f"cpu_manager_report_dir={tmp_path}"]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert json.loads(done.stdout) == {"failed": 1}
    assert "error: the run (bad_target)" in done.stderr and "audit FAILED" in done.stderr
