"""The steps that change a host: its transaction, and the look at it afterwards."""

from __future__ import annotations

from ..._change.diff import diff_of
from ..._change.plan import require_start, with_fresh_state
from ..._common.checks import CHECK_FAILED, CheckResult, findings_for
from ..._common.errors import CpuManagerError
from ..._common.findings import errors_in
from ..._kubelet.quantity import parse_duration
from ..._node import cpusets
from ..._node.outcome import Outcome
from ..._node.reading import Reading
from .. import platforms
from ..step import Step
from ..store import Host
from .drain import require_preflight

_PIN_MARGIN_SECONDS = 20
_PURPOSE_OF_PLAYBOOK = {"rollback": "rollback", "repair": "repair"}


def apply(step: Step) -> None:
    require_preflight(step)
    # Our own rollouts restart nothing that was not drained. `repair`, and someone else's play, may.
    undrained = ("planned",) if step.run.playbook in (None, "repair") else ()
    for host in step.hosts("drained", *undrained) if not step.action.check_mode else ():
        if host.restarts:
            _restart(step, host)
        else:
            host.stage = "applied"
        if host.stage == "applied" and not host.failed:
            platforms.call_for(step, "after_apply", [host])


def _restart(step: Step, host: Host) -> None:
    session, change = step.session(host), host.planned
    if host.stage == "drained" and _state_follows_pods(change.before):
        try:
            change = session.study(lambda now: with_fresh_state(host.planned, now))
            host.change = change = require_start(change, host.variables.allow_unknown)
        except CpuManagerError as error:
            step.fail_host(host, error.findings(), "refused")
            return
    host.stage = "applied"
    record(step, host, session.transact(change, _PURPOSE_OF_PLAYBOOK.get(step.run.playbook or "", "change")))
    if step.action.diff_mode and not host.failed:
        step.result["diff"] = diff_of(change)
    if step.run.playbook == "repair" and not host.failed:
        host.stage, host.status = "done", "repaired"
        _check_containers(step, host)


def _state_follows_pods(reading: Reading) -> bool:
    state = reading.cpu_state
    return bool(state and state.policy != "none") or reading.settings.get("memoryManagerPolicy") == "Static"


def record(step: Step, host: Host, outcome: Outcome) -> None:
    host.outcome, host.reading = outcome, outcome.reading
    phase = outcome.record["phase"]
    step.result["changed"] = phase != "aborted"
    if outcome.committed:
        host.status = "changed"
    else:
        status = "refused" if phase == "aborted" else "rolled_back" if phase == "rolled_back" else "failed"
        step.fail_host(host, [outcome.failure()], status)  # type: ignore[arg-type]


def inspect(step: Step) -> None:
    """What only the node can show: is it still the same process, and where do pinned containers really run?"""
    host = step.own_host
    if host is None or host.reading is None or step.action.check_mode:
        return
    if host.stage == "verified" and not host.failed:
        _look_again(step, host, host.reading)
    # After a reboot, the old state may not suit the hardware any more.
    if host.must_undo and host.outcome and host.outcome.committed and step.run.playbook != "reboot":
        cause = errors_in(host.findings)[-1]
        host.findings.remove(cause)
        record(step, host, step.session(host).undo(host.outcome, cause.message, cause.remedy))


def _look_again(step: Step, host: Host, earlier: Reading) -> None:
    period = float(parse_duration(earlier.settings.get("cpuManagerReconcilePeriod") or "10s"))
    now = step.session(host).study(
        lambda reading: reading,
        known_versions=earlier.snapshot.raw["versions_by_file"],
        expected_cpusets=cpusets.expected_cpusets(earlier),
        cpuset_timeout=min(period + _PIN_MARGIN_SECONDS, host.variables.verify_timeout),
    )
    host.reading = now
    if now.process is None or earlier.process is None or now.process["identity"] != earlier.process["identity"]:
        host.checks.append(CheckResult("stable process", "failed", "the kubelet exited after it had started"))
        host.must_undo = True
        step.fail_host(host, [CHECK_FAILED.finding("The kubelet exited after it had started.", "Read its own error.")])
        return
    state, policy = now.cpu_state, now.settings.get("cpuManagerPolicy") or "none"
    host.checks.append(CheckResult("stable process", "passed", f"pid {now.process['identity'][0]}"))
    if state:
        result = "passed" if state.policy == policy else "failed"
        host.checks.append(CheckResult("state file", result, f"policy {state.policy}"))  # type: ignore[arg-type]
    _check_containers(step, host)


def _check_containers(step: Step, host: Host) -> None:
    assert host.reading
    if check := cpusets.check_pins(host.reading):
        host.checks.append(check)
    host.findings += cpusets.stale_cpusets(host.reading)
    if step.run.playbook != "repair" and (failed := findings_for(host.checks, host.node_name)):
        step.fail_host(host, failed)
