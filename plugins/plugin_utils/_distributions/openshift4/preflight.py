"""Reasons not to write to a pool, and what else its objects have to tell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._change.plan import CANNOT_TELL
from ..._cluster.nodes import is_cordoned, is_ready, name_of
from ..._cluster.objects import status_of, timestamp
from ..._common.findings import Code, Finding, Severity
from ..._common.wording import some
from .change import PoolChange, outlook_differences, plan_settings
from .machine_config import KUBELET_CONF, outlook_of, spec_of
from .pool import (
    POOL_UNSETTLED,
    Pool,
    degraded_lines,
    failure_of,
    generator_of,
    is_done,
    is_paused,
    is_updated,
    source_names,
    takes_role,
    target_of,
)
from .prediction import Prediction

NEEDS_REBOOT = Code("reboot_not_allowed", "error", "OpenShift 4 would reboot the nodes, and that needs the opt-in.")
OTHER_POOL = Code("other_pool_affected", "error", "Another pool inherits the change, and would be rebooted unchecked.")
UNFINISHED = Code("pool_change_unfinished", "warning", "An earlier run on the pool was cut off or halted.")
SHADOWED = Code("kubelet_config_shadowed", "warning", "A later KubeletConfig drops the settings of an earlier one.")
NOT_RENDERED = Code("pool_not_rendered", "error", "The operator has not turned the objects into the expected files.")


def unsettled(pool: Pool) -> Iterator[Finding]:
    """A change on top of one that is under way could be neither judged nor told apart from it."""
    see = f"See `oc describe mcp {pool.name}`, and run again when it is Updated."
    if lines := degraded_lines(pool.raw):
        yield POOL_UNSETTLED.finding(f"The pool {pool.name} is Degraded. {' | '.join(lines)}", see)
    behind = [name_of(node) for node in pool.nodes if not is_done(node, target_of(pool.raw))]
    if not pool.paused_by_others and (behind or not is_updated(pool.raw)):
        which = f": {some(behind)} not yet" if behind else ""
        yield POOL_UNSETTLED.finding(f"The pool {pool.name} is updating to {target_of(pool.raw)}{which}.", see)
    elif down := [name_of(node) for node in pool.nodes if is_cordoned(node) or not is_ready(node)]:
        yield POOL_UNSETTLED.finding(
            f"Cordoned or not Ready in the pool {pool.name}: {some(down)}. Such nodes use up its maxUnavailable.",
            "Bring them back first.",
        )
    for config in pool.unrendered():
        if failure_of(config) is None:
            yield NOT_RENDERED.finding(f"KubeletConfig/{name_of(config)} is new, and is not rendered yet.", see)
    asked = plan_settings(pool, {})
    if drift := outlook_differences(asked.outlook, outlook_of(pool.rendered), "in the objects", "as rendered"):
        winner = pool.find("KubeletConfig", asked.kubelet_config or "")
        failure = f" The operator says: {failure_of(winner)}." if winner and failure_of(winner) else ""
        yield NOT_RENDERED.finding(
            f"In the pool {pool.name}, {drift}.{failure}",
            "Run again in a minute. If it lasts, check the KubeletConfig's status and the spelling of its keys.",
        )


def other_pools(pool: Pool, change: PoolChange) -> Iterator[Finding]:
    """Custom pools take the worker pool's MachineConfigs too."""
    rendered = outlook_of(pool.rendered)
    beyond_kubelet_conf = (rendered.sizing, rendered.nosmt) != (change.outlook.sizing, change.outlook.nosmt)
    for other in pool.pools:
        name = name_of(other)
        if name == pool.name or not takes_role(other, pool.name) or not status_of(other).get("machineCount"):
            continue
        has_own = any(source.startswith(f"99-{name}-generated-kubelet") for source in source_names(other))
        if has_own and (pool.own_configs_win or name > pool.name) and not beyond_kubelet_conf:
            continue
        message = f"The pool {name} inherits from {pool.name}, so the change reaches its nodes too."
        if is_paused(other):
            remedy = f"Before you unpause it, run `rollout --check` with the same settings on {name}."
            yield OTHER_POOL.finding(f"{message} It is paused.", remedy, severity="warning")
        else:
            yield OTHER_POOL.finding(message, f"Pause {name} first, so that it is not rebooted unchecked.")


def start_findings(predictions: Mapping[str, Prediction], allow_unknown: bool) -> Iterator[Finding]:
    for name, prediction in predictions.items():
        yield from prediction.findings
        if prediction.starts is None:
            yield CANNOT_TELL.finding(
                "We cannot tell whether the kubelet would start, and the operator rolls nothing back.",
                "If you have checked, set cpu_manager_allow_unknown=true (the module's `allow_unknown`).",
                name,
                "warning" if allow_unknown else "error",
            )


def reboot_refusal(pool: Pool, severity: Severity) -> Finding:
    return NEEDS_REBOOT.finding(
        f"The operator makes this change by rebooting every node of the pool {pool.name}.",
        "Allow that with cpu_manager_allow_reboot=true (the module's `allow_reboot`).",
        severity=severity,
    )


def unfinished(pool: Pool, remedy: str) -> Iterator[Finding]:
    if progress := pool.progress:
        end = f"halted ({progress.halted.rstrip('.')})" if progress.halted else "has not finished"
        pause = " It left the pool paused." if pool.paused and progress.paused else ""
        began = f"A {progress.purpose} run began on the pool {pool.name} at {timestamp(progress.since)}"
        yield UNFINISHED.finding(f"{began} and {end}.{pause}", remedy)


def shadowed(pool: Pool) -> Iterator[Finding]:
    winner = pool.winner()
    if winner is None:
        return
    # systemReserved is in a file of its own, which a later KubeletConfig leaves alone.
    kept = {"systemReserved", *(spec_of(winner).get("kubeletConfig") or ())}
    for name in filter(None, map(generator_of, pool.sources)):
        if dropped := sorted(set((pool.spec("KubeletConfig", name) or {}).get("kubeletConfig") or ()) - kept):
            yield SHADOWED.finding(
                f"KubeletConfig/{name} has no effect on {some(dropped, 6)} in the pool {pool.name}: "
                f"{name_of(winner)} gives all of {KUBELET_CONF}.",
                f"Copy what you still want to {name_of(winner)}.",
            )
