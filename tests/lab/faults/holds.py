"""The steps at which a rollout can be held, and what a node needs for that."""

import json
from pathlib import Path

from ..node import Node

HERE = Path(__file__).parent
RECORDS = "/var/lib/nodeops-cpu-manager/transactions"
ENV_FILE = "/etc/default/kubelet"
_HELD = "/run/hold/held"
_REFUSE = "/run/refuse-new-settings"

# On kubeadm the change writes a drop-in, then the flag in ENV_FILE that makes the kubelet read it.
TRANSACTION_STEPS = {
    "staging": ("queued", "open", ".kubelet.nodeops-old"),
    "prepared": ("prepared", "os.rename", "record.json"),
    "stopped": ("stopping", "open", "config.yaml"),
    "state_moved": ("writing", "os.rename", "99-nodeops"),
    "half_written": ("writing", "os.rename", ".kubelet.nodeops-new"),
    "written": ("starting", "subprocess.Popen", "'start'"),
    "watching": ("starting", "open", "cpu_manager_state"),
    "rolling_back": ("rolling_back", "os.rename", ".kubelet.nodeops-old"),
}
# With isolation, which only a guest can have.
ISOLATION_STEPS = {
    "some_files_staged": ("queued", "open", "user.slice.d/.zz-nodeops"),
    "some_files_written": ("writing", "os.rename", "user.slice.d"),
    "moving_interrupts": ("writing", "open", "/proc/irq/4/"),
    "releasing": ("rolling_back", "open", "/proc/irq/4/"),
}
# By the task that comes next. `draining` goes on from there until the budget refuses an eviction.
ROLLOUT_STEPS = {
    "surveyed": "Check the cluster and plan the waves",
    "locked": "Cordon and drain the wave",
    "draining": "Cordon and drain the wave",
    "drained": "Change and restart the kubelet",
    "applied": "Verify the kubelet and its pods",
    "verified": "Verify the process and the pinned CPUs",
    "inspected": "Uncordon and wait for the displaced pods",
    "released": "Report",
}

_SYSTEMD_RUN = """\
#!/bin/sh
quiet=$1 unit=$2 python=$3
shift 6
exec /usr/bin/systemd-run "$quiet" "$unit" "$python" -B -E -s /usr/local/bin/held-runner "$@"
"""
_GATE = f"#!/bin/sh\n! test -e {_REFUSE} || ! grep -q config-dir {ENV_FILE}\n"


def install(node: Node) -> None:
    node.write("/usr/local/bin/held-runner", (HERE / "held_runner.py").read_text())
    node.write("/usr/local/bin/systemd-run", _SYSTEMD_RUN, 0o755)
    node.write("/usr/local/bin/gate", _GATE, 0o755)
    node.write("/etc/systemd/system/kubelet.service.d/gate.conf", "[Service]\nExecStartPre=/usr/local/bin/gate\n")
    node.run("systemctl daemon-reload")


def refuse_new_settings(node: Node, refuse: bool = True) -> None:
    """While this is on, the kubelet's unit starts only with the old settings. A reboot turns it off."""
    node.run(["touch", _REFUSE] if refuse else ["rm", "-f", _REFUSE])


def arm(node: Node, step: str) -> None:
    phase, event, text = {**TRANSACTION_STEPS, **ISOLATION_STEPS}[step]
    node.write("/run/hold/at", json.dumps({"phase": phase, "event": event, "text": text}))
    refuse_new_settings(node, phase == "rolling_back")


def held_process(node: Node) -> str:
    """The id of the transaction that is being held, or an empty string."""
    return node.run(["cat", _HELD], check=False).stdout


def release(node: Node) -> None:
    node.run(["rm", "-f", _HELD])


def environment(step: str, held: Path) -> dict[str, str]:
    """For a playbook that is to be held at a step of the rollout."""
    plugins = str(HERE / "callback_plugins")
    return {"ANSIBLE_CALLBACK_PLUGINS": plugins, "LAB_HOLD_TASK": ROLLOUT_STEPS[step], "LAB_HOLD_FILE": str(held)}


def records(node: Node) -> list[dict]:
    """The node's journal, oldest first."""
    script = f'for record in {RECORDS}/*/record.json; do tr -d "\\n" <"$record" && echo; done'
    lines = node.run(script, check=False).stdout.splitlines()
    return sorted((json.loads(line) for line in lines if line), key=lambda record: record["sequence"])


def last_phase(node: Node) -> str | None:
    return next((record["phase"] for record in reversed(records(node))), None)
