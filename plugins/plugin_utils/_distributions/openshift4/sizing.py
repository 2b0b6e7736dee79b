"""A pool has one configuration, so values are worked out for it only if every node comes to the same ones."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._change.plan import Wanted
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code, Finding
from ..._common.wording import some
from ..._fleet.variables import PREFIX
from ..._kubelet.effective import resolve
from ..._kubelet.fields import Settings
from ..._kubelet.sizing import size
from ..._kubelet.sizing.draft import NOT_POSSIBLE
from .change import PoolChange, plan_settings
from .pool import Pool
from .prediction import NodeView, kubelet_after, possible_machines

NODES_DIFFER = Code("pool_nodes_differ", "error", "The nodes of a pool would each need other values.")

_OWN_VALUES = f"Give the playbook a reservation, in {PREFIX}reserved_cpus or {PREFIX}kube_reserved."
_FIXED_AMOUNTS = f"Give the playbook fixed amounts in {PREFIX}system_reserved, with autoSizingReserved off."

# The reasons for each set of settings, as JSON, that a node may need. The API can leave its cores in doubt.
Answers = Mapping[str, Sequence[Finding]]


def plan_sized(pool: Pool, wanted: Wanted, nodes: Sequence[NodeView]) -> PoolChange:
    smt = wanted.host.get("smt")
    given = plan_settings(pool, wanted.settings, smt)
    if not nodes:
        raise CpuManagerError(f"The pool {pool.name} has no node to work values out from.", _OWN_VALUES, NOT_POSSIBLE)
    shown = [node for node in nodes if _shows_reservation(node, given)]
    answers = {node.name: _answers(node, wanted, given) for node in shown or nodes}
    agreed = _agreed(pool, answers)
    settings: Settings = json.loads(agreed)
    chosen = {name for name in settings if settings[name] != wanted.settings.get(name)}
    # Those amounts follow the hardware at each boot, and the kubelet demands the exact sum of memory.
    if given.outlook.sizing is None and ("reservedMemory" in chosen or ("kubeReserved" in chosen and not shown)):
        message = f"The nodes of the pool {pool.name} size systemReserved themselves, and our values depend on it."
        raise CpuManagerError(message, _FIXED_AMOUNTS, NOT_POSSIBLE)
    change = plan_settings(pool, settings, smt)
    reasons = dict.fromkeys(reason for each in answers.values() for reason in each[agreed])
    return replace(change, findings=(*reasons, *change.findings))


def _shows_reservation(node: NodeView, change: PoolChange) -> bool:
    """Is its systemReserved after the change known?"""
    as_today = node.booted.sizing is None and node.booted.nosmt == change.outlook.nosmt
    return change.outlook.sizing is not None or (as_today and "cpu" in node.settings.get("systemReserved", {}))


def _answers(node: NodeView, wanted: Wanted, given: PoolChange) -> Answers:
    effective, answers = resolve(kubelet_after(node, given)[1]), {}
    for machine in possible_machines(node, given):
        try:
            settings, reasons = size(wanted.sizing, wanted.settings, effective, machine, in_pool=True)
        except CpuManagerError as error:
            raise Refused(error.findings(node.name)) from None
        answers[json.dumps(settings, sort_keys=True)] = reasons
    return answers


def _agreed(pool: Pool, answers: Mapping[str, Answers]) -> str:
    """A node in doubt goes with the others, so that a run can resume while one is rebooting."""
    common = set.intersection(*(set(each) for each in answers.values()))
    if len(common) > 1:
        raise CpuManagerError(
            f"The reservation depends on how many threads a core has, which no node of the pool {pool.name} shows.",
            _OWN_VALUES,
            NOT_POSSIBLE,
        )
    if not common:
        names: dict[str, list[str]] = {}
        for name, each in answers.items():
            names.setdefault(" or ".join(map(_reservation, each)), []).append(name)
        needs = "; ".join(f"{some(nodes)} would get {values}" for values, nodes in names.items())
        raise CpuManagerError(
            f"The pool {pool.name} has one configuration, but {needs}.",
            "Put each kind of machine in a pool of its own, or give those values yourself.",
            NODES_DIFFER,
        )
    return common.pop()


def _reservation(answer: str) -> str:
    settings = json.loads(answer)
    return json.dumps({name: value for name, value in settings.items() if value and "reserved" in name.lower()})
