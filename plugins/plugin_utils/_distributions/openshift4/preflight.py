"""Reasons not to write to a pool, and what else its objects have to tell."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from ..._change.plan import CANNOT_TELL
from ..._cluster.nodes import name_of
from ..._cluster.objects import status_of, timestamp
from ..._common.findings import Code, Finding, Severity
from ..._common.wording import some
from ..._kubelet.settings import configz_differences
from .annotations import Write
from .change import PoolChange, outlook_differences, plan_settings
from .down_nodes import listed, why_unavailable
from .drop_ins import directory_of, outlook_of
from .machine_config import FILE_FIELDS, KUBELET_CONF, spec_of
from .pool import (
    POOL_UNSETTLED,
    Pool,
    degraded_lines,
    failure_of,
    generated_name,
    generator_of,
    is_done,
    is_paused,
    is_updated,
    source_names,
    takes_role,
    target_of,
)
from .prediction import NodeView, Prediction
from .profile import PROFILE, RESERVED

NEEDS_REBOOT = Code("reboot_not_allowed", "error", "OpenShift 4 would reboot the nodes, and that needs the opt-in.")
OTHER_POOL = Code("other_pool_affected", "error", "Another pool inherits the change, and would be rebooted unchecked.")
UNFINISHED = Code("pool_change_unfinished", "warning", "An earlier run on the pool was cut off or halted.")
SHADOWED = Code("kubelet_config_shadowed", "warning", "A later KubeletConfig drops the settings of an earlier one.")
NOT_RENDERED = Code("pool_not_rendered", "error", "The operator has not turned the objects into the expected files.")
TWO_POOLS = Code("node_in_two_pools", "error", "Two custom pools select a node, so the operator never updates it.")


def unsettled(pool: Pool, passed_over: Collection[str] = ()) -> Iterator[Finding]:
    """A change on top of one that is under way could be neither judged nor told apart from it.

    `passed_over` are nodes that may be down. While one is, the operator does not call the pool Updated.
    """
    see = f"See `oc describe mcp {pool.name}`, and run again when it is Updated."
    if lines := degraded_lines(pool.raw):
        yield POOL_UNSETTLED.finding(f"The pool {pool.name} is Degraded. {' | '.join(lines)}", see)
    nodes = [node for node in pool.nodes if name_of(node) not in passed_over]
    behind = [name_of(node) for node in nodes if not is_done(node, target_of(pool.raw))]
    down = {name_of(node): why for node in nodes if (why := why_unavailable(node))}
    if not pool.paused_by_others and (behind or not (down or passed_over or is_updated(pool.raw))):
        which = f": {some(behind)} not yet" if behind else ""
        yield POOL_UNSETTLED.finding(f"The pool {pool.name} is updating to {target_of(pool.raw)}{which}.", see)
    elif down:
        yield POOL_UNSETTLED.finding(
            f"Unavailable in the pool {pool.name}: {listed(down)}. Such nodes use up its maxUnavailable.",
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
    today, wanted = outlook_of(pool.rendered).generated, change.outlook.generated
    beyond_kubelet_conf = (today.sizing, today.nosmt) != (wanted.sizing, wanted.nosmt) or any(
        map(_lists_cpus, change.writes)
    )
    written = (write.name for write in change.writes if write.kind == "KubeletConfig")
    ours = pool.rank_of_generated(next(written, change.kubelet_config or ""))
    for other in pool.pools:
        name = name_of(other)
        if name == pool.name or not takes_role(other, pool.name) or not status_of(other).get("machineCount"):
            continue
        own = [source for source in source_names(other) if source.startswith(generated_name(name))]
        if any(pool.rank(name, source) > ours for source in own) and not beyond_kubelet_conf:
            continue
        message = f"The pool {name} inherits from {pool.name}, so the change reaches its nodes too."
        if is_paused(other):
            remedy = f"Before you unpause it, run `rollout --check` with the same settings on {name}."
            yield OTHER_POOL.finding(f"{message} It is paused.", remedy, severity="warning")
        else:
            yield OTHER_POOL.finding(message, f"Pause {name} first, so that it is not rebooted unchecked.")


def _lists_cpus(write: Write) -> bool:
    """A profile's CPU lists also go into kernel arguments and CRI-O's files."""
    return write.kind == PROFILE and (write.before or {})[RESERVED] != (write.after or {})[RESERVED]


def contested(pool: Pool, severity: Severity) -> Iterator[Finding]:
    for node, pools in pool.contested.items():
        yield TWO_POOLS.finding(
            f"The custom pools {' and '.join(pools)} select {node}, so the operator leaves it as it is.",
            "Take labels off the node until only one of them selects it.",
            severity=severity,
        )


def unseen_drop_ins(pool: Pool, change: PoolChange, nodes: Iterable[NodeView], allowed: bool) -> Iterator[Finding]:
    """A drop-in that no MachineConfig delivers shows only in what a kubelet runs with."""
    directory = directory_of(pool.rendered)
    for node in nodes:
        if not (directory and node.live and is_done(node.raw, target_of(pool.raw))):
            continue
        booted = {name: node.booted.settings.get(name) for name in change.expected if name in FILE_FIELDS}
        if drift := configz_differences(booted, node.live):
            yield CANNOT_TELL.finding(
                f"Something on the node overrides its MachineConfigs, and may override this too: {'; '.join(drift)}.",
                f"Look in {directory} there. If you have checked, set cpu_manager_allow_unknown=true "
                "(the module's `allow_unknown`).",
                node.name,
                "warning" if allowed else "error",
            )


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
