"""Reading each host once, and working out its change. Nothing is touched."""

from __future__ import annotations

from ..._change import diagnosis
from ..._change.diff import diff_of
from ..._change.plan import Change, plan_change, require_start
from ..._change.reboot import before_reboot
from ..._change.repair import plan_repair
from ..._change.undo import plan_undo
from ..._common.errors import CpuManagerError, Refused
from ..._kubelet.log_lines import fatal_line
from ..._node import cpusets
from ..._node.reading import Reading
from ..._node.snapshot import Snapshot
from ..step import Step
from ..store import Host

NO_SETTINGS = CpuManagerError(
    "No settings are given, so there is nothing to change.",
    "Give at least one, such as -e cpu_manager_policy=static -e cpu_manager_reserved_cpus=0.",
)


def survey(step: Step) -> None:
    if step.run.platform and not step.run.targets:
        return  # the platform is reached through its API alone
    host = step.new_host()
    host.variables = step.variables
    address = step.action._templar.template(step.action.task_vars.get("ansible_host", host.name))
    host.addresses = (host.name, str(address))
    purpose = step.run.playbook or "rollout"
    if purpose == "rollout" and not host.variables.wanted:
        raise NO_SETTINGS
    _SURVEYS[purpose](step, host)
    if host.change and host.change.alters_node and step.action.check_mode and purpose != "audit":
        step.result["changed"] = True
        if step.action.diff_mode:
            step.result["diff"] = diff_of(host.change)


def _for_change(step: Step, host: Host) -> None:
    def think(reading: Reading) -> Change:
        host.reading = reading
        change = plan_change(reading, host.variables.wanted)
        return before_reboot(change) if step.run.playbook == "reboot" else change

    _accept(host, step.session(host).study(think))


def _for_rollback(step: Step, host: Host) -> None:
    if host.variables.wanted:
        host.findings.append(
            NO_SETTINGS.code.finding("`rollback` ignores the settings that are given.", "None needed.", None, "info")
        )
    _accept(host, step.session(host).study(plan_undo, with_backups=True))


def _accept(host: Host, change: Change) -> None:
    host.reading, host.change = change.before, change
    host.change = require_start(change, host.variables.allow_unknown)
    host.findings += host.change.findings


def _for_repair(step: Step, host: Host) -> None:
    session = step.session(host)

    def think(snapshot: Snapshot) -> Change | None:
        flavor = session.detect(snapshot)
        try:
            host.reading = session.understood(snapshot)
        except CpuManagerError as error:
            if flavor.process(snapshot):
                raise
            down = diagnosis.down_finding(
                fatal_line(flavor.log(snapshot)), "Correct the file by hand; a reset cannot help."
            )
            raise Refused([down, *error.findings()]) from None
        return plan_repair(host.reading, host.variables.wanted) if host.reading.is_down else None

    host.change = session.look(think)
    if host.change:
        host.findings += host.change.findings
        host.stage, host.status, host.restarts = "planned", "planned", True
    elif host.reading:
        host.findings += diagnosis.health(host.reading) + cpusets.stale_cpusets(host.reading)
        host.stage, host.status = "done", "unchanged"


def _for_audit(step: Step, host: Host) -> None:
    step.session(host).study(lambda reading: _audit(host, reading))
    host.stage, host.status = "done", "audited"


def _audit(host: Host, reading: Reading) -> None:
    variables = host.variables
    host.reading = judged = reading
    host.starts = {"now": reading.verdict.starts}
    host.starts["after_reboot"], on_reboot = diagnosis.after_reboot(reading)
    host.findings = [*reading.verdict.findings, *diagnosis.health(reading), *cpusets.stale_cpusets(reading), *on_reboot]
    host.checks = [check] if (check := cpusets.check_pins(reading)) else []
    if variables.wanted:
        try:
            host.change = plan_change(reading, variables.wanted)
        except CpuManagerError as error:
            host.starts["with_settings"] = None
            host.findings += error.findings()
        else:
            judged = host.change.after
            host.starts["with_settings"] = judged.verdict.starts
            host.findings += [finding for finding in host.change.findings if finding not in host.findings]
    if variables.kubelet_version:
        host.starts["on_version"], on_upgrade = diagnosis.on_version(judged, variables.kubelet_version)
        host.findings += on_upgrade


_SURVEYS = {
    "rollout": _for_change,
    "reboot": _for_change,
    "rollback": _for_rollback,
    "repair": _for_repair,
    "audit": _for_audit,
}
