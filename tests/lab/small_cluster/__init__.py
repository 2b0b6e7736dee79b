"""Has a small cluster watched as a large one is."""

from pathlib import Path

_HERE = Path(__file__).parent


def watched(log: Path) -> dict[str, str]:
    """The playbook's environment. `log` gets a line for each list: the watcher's process id, and the path."""
    return {"ANSIBLE_CALLBACK_PLUGINS": str(_HERE / "callback"), "PYTHONPATH": str(_HERE), "LISTS": str(log)}
