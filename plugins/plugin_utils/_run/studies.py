"""How each operation reads a host and works out its change. Nothing is touched."""

from __future__ import annotations

from collections.abc import Callable

from .._change import diagnosis
from .._change.convergence import not_converged, unmet
from .._change.plan import Change, plan_change, require_start
from .._change.reboot import before_reboot
from .._change.repair import plan_repair
from .._change.undo import plan_undo
from .._cluster.verification.node_checks import NEXT_START_FAILS
from .._common.errors import BAD_INPUT, CpuManagerError, Refused
from .._common.findings import errors_in
from .._fleet.context import Context
from .._fleet.host import Host
from .._kubelet.log_lines import fatal_line
from .._node import cpusets
from .._node.reading import Reading
from .._node.snapshot import Snapshot


def for_change(context: Context, host: Host) -> None:
    _plan(context, host, lambda reading: plan_change(reading, host.variables.wanted))


def for_reboot(context: Context, host: Host) -> None:
    _plan(context, host, lambda reading: before_reboot(plan_change(reading, host.variables.wanted)))


def for_rollback(context: Context, host: Host) -> None:
    if host.variables.wanted:
        host.note([BAD_INPUT.finding("`rollback` ignores the settings that are given.", "None needed.", None, "info")])
    try:
        _plan(context, host, plan_undo, with_backups=True)
    except CpuManagerError as error:
        if host.reading is None:
            raise
        # Only all journals together tell whether this node is to go back at all.
        host.change, host.obstacles = Change(host.reading, host.reading), error.findings()
        host.advance("surveyed")


def _plan(context: Context, host: Host, plan: Callable[[Reading], Change], with_backups: bool = False) -> None:
    def think(reading: Reading) -> Change:
        host.reading = reading  # for the report, also if the plan is refused
        return plan(reading)

    host.change = context.session(host).study(think, with_backups=with_backups, rollback=host.variables.rollback)
    host.change = require_start(host.change, host.variables.allow_unknown)
    host.note(host.change.findings)
    host.advance("surveyed")


def for_repair(context: Context, host: Host) -> None:
    session = context.session(host)
    # The inventory's settings are for a rollout, with its drain. Those on the command line are meant for this repair.
    forced = context.read_variables(context.task.extra_variable_names()).wanted

    def think(snapshot: Snapshot) -> Change | None:
        flavor = session.detect(snapshot)
        try:
            host.reading = session.understood(snapshot)
        except CpuManagerError as error:
            if flavor.process(snapshot):
                raise
            remedy = "Correct the file by hand; a reset cannot help."
            down = diagnosis.down_finding(fatal_line(flavor.log(snapshot)), remedy)
            raise Refused([down, *error.findings()]) from None
        return plan_repair(host.reading, host.variables.wanted, forced) if host.reading.is_down else None

    host.change = session.look(think)
    host.restarts = host.change is not None
    host.advance("surveyed")
    if host.change:
        host.note(host.change.findings)
    else:
        host.note([*diagnosis.health(host.latest, host.variables.wanted.settings), *cpusets.stale_cpusets(host.latest)])
        _require_next_start(host.latest)
    host.decide(has_work=host.restarts)


def _require_next_start(running: Reading) -> None:
    if running.verdict.starts is False:
        reasons = errors_in(running.verdict.findings)
        raise CpuManagerError(
            f"The kubelet runs, but would not start again. {' '.join(reason.message for reason in reasons)}",
            "`repair` restarts no running kubelet. Run `rollout` with settings that start: it drains the node first.",
            NEXT_START_FAILS,
        )


def for_audit(context: Context, host: Host) -> None:
    context.session(host).study(lambda reading: _audit(host, reading))
    host.advance("surveyed")
    host.decide(has_work=False)


def _audit(host: Host, reading: Reading) -> None:
    variables = host.variables
    host.reading = judged = reading
    host.starts = {"now": reading.verdict.starts}
    host.starts["after_reboot"], on_reboot = diagnosis.after_reboot(reading)
    health = diagnosis.health(reading, variables.wanted.settings)
    host.findings = [*reading.verdict.findings, *health, *cpusets.stale_cpusets(reading), *on_reboot]
    host.checks = {pins.name: pins} if (pins := cpusets.check_pins(reading)) else {}
    if variables.wanted:
        try:
            host.change = plan_change(reading, variables.wanted)
        except CpuManagerError as error:
            host.starts["with_settings"] = None
            host.note(error.findings())
            host.note([not_converged("the settings cannot be made here", variables.require_converged)])
        else:
            if differences := unmet(host.change):
                host.note([not_converged(differences, variables.require_converged)])
            judged = host.change.after
            host.starts["with_settings"] = judged.verdict.starts
            host.note(host.change.findings)
    if variables.kubelet_version:
        host.starts["on_version"], on_upgrade = diagnosis.on_version(judged, variables.kubelet_version)
        host.note(on_upgrade)
