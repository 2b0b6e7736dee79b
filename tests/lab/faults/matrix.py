"""Which fault meets which step. The cells of one round share a rollout, each on a node of its own."""

from typing import NamedTuple

from .holds import ROLLOUT_STEPS, TRANSACTION_STEPS


class Cell(NamedTuple):
    fault: str
    step: str

    def __str__(self) -> str:
        return f"{self.fault}-{self.step}"


Round = tuple[Cell, ...]

# A transaction does not use the API server, so the step `drained` covers its absence for all of them.
_IN_A_TRANSACTION = {
    "transaction_killed": TRANSACTION_STEPS,
    "both_killed": TRANSACTION_STEPS,
    "disk_full": TRANSACTION_STEPS,
    "read_only": TRANSACTION_STEPS,
    "power_cut": TRANSACTION_STEPS,
    "ssh_cut": TRANSACTION_STEPS,
    "controller_killed": TRANSACTION_STEPS,
    "kubelet_fails": ("watching",),
}
# A fault of the node applies before the steps that go to the node or ask its kubelet.
_IN_A_ROLLOUT = {
    "kubelet_fails": ("applied", "verified"),
    "disk_full": ("drained",),
    "read_only": ("drained",),
    "ssh_cut": ("drained", "verified"),
    "controller_killed": ROLLOUT_STEPS,
    "api_away": ROLLOUT_STEPS,
}

ALL: list[Round] = [
    *(tuple(Cell(fault, step) for step in steps) for fault, steps in _IN_A_TRANSACTION.items()),
    *((Cell(fault, step),) for fault, steps in _IN_A_ROLLOUT.items() for step in steps),
]
SAMPLE: list[Round] = [
    (
        Cell("transaction_killed", "half_written"),
        Cell("ssh_cut", "stopped"),
        Cell("disk_full", "staging"),
        Cell("read_only", "rolling_back"),
        Cell("power_cut", "state_moved"),
        Cell("kubelet_fails", "watching"),
    ),
    (Cell("controller_killed", "draining"),),
    (Cell("api_away", "applied"),),
]
