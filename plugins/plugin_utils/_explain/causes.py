"""Why the admission model gives a container no CPUs of its own, in words, and the smallest edit that changes it."""

from __future__ import annotations

import math
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from .._cluster.client import Json
from .._common.findings import Code, Finding
from .._kubelet.admission import Managers, Pod, read_pod
from .._kubelet.admission.kubelet import FRACTIONAL_CPU, NOT_GUARANTEED, POD_POOL, POLICY_NONE, why_shared
from .._kubelet.admission.pods import Shortfall, shortfalls_of
from .._kubelet.quantity import format_bytes
from .nodes import NodeView
from .wording import KINDS, cpu_quantity, joined

_RESOURCES = {"cpu": "CPU", "memory": "memory"}


class Edit(NamedTuple):
    """A container's request and limit are both to be `amount`. None leaves the amount to the user."""

    container: str
    resource: str
    amount: str | None


def reasons_of(pod: Pod, view: NodeView, has_pool: bool = False) -> dict[str, Code | None]:
    """By container. None for one that is due CPUs of its own."""
    managers = Managers(view.rules)
    return {name: why_shared(managers, pod, index, has_pool) for index, (name, *__) in enumerate(pod.containers)}


def causes_of(manifest: Json, view: NodeView, has_pool: bool = False) -> list[Finding]:
    """One for each reason that a container has which keeps running."""
    pod = read_pod(manifest, "")
    reasons = reasons_of(pod, view, has_pool)
    by_code: dict[Code, list[str]] = {}
    for name, kind, __ in pod.containers:
        if (code := reasons[name]) and kind != "init":
            by_code.setdefault(code, []).append(name)
    return [code.finding(*_told(code, names, manifest, pod, view)) for code, names in by_code.items()]


def edits_to_pin(manifest: Json, step: int) -> list[Edit]:
    """They make each container Guaranteed, and at least one that keeps running ask for a multiple of `step` CPUs."""
    pod = read_pod(manifest, "")
    shortfalls = shortfalls_of(manifest["spec"], manifest.get("status") or {})
    limits = {each.container: math.ceil(each.limit * 1000) for each in shortfalls if each.resource == "cpu"}
    asked = {name: dict(amounts).get("cpu") or limits.get(name, 0) for name, __, amounts in pod.containers}
    lasting = [name for name, kind, __ in pod.containers if kind != "init"]
    whole = [name for name, amount in asked.items() if amount and amount % 1000 == 0]
    to_pin = whole if set(whole) & set(lasting) else [*whole, max(lasting, key=asked.__getitem__)]
    rounded = {name: cpus for name in to_pin if (cpus := _rounded_up(asked[name], step)) * 1000 != asked[name]}
    edits = {(name, "cpu"): Edit(name, "cpu", str(cpus)) for name, cpus in rounded.items()}
    for each in shortfalls:
        # A CPU limit costs nothing to lower. A lower memory limit could get the container killed.
        amount = (each.request or each.limit) if each.resource == "cpu" else (each.limit or each.request)
        edit = Edit(each.container, each.resource, _quantity(each.resource, amount) if amount else None)
        edits.setdefault(edit[:2], edit)
    return list(edits.values())


def _told(code: Code, names: list[str], manifest: Json, pod: Pod, view: NodeView) -> tuple[str, str]:
    """The remedy has every step that it takes, also those for reasons that the first one hides."""
    steps = [_spelled(edit) for edit in edits_to_pin(manifest, view.cpu_step)]
    if pod.pod_level is not None and not view.rules.pod_level_managers_gate:
        steps.insert(0, "remove spec.resources")
    in_the_pod = "; ".join(steps)

    if code == POLICY_NONE:
        remedy = "Give the node the static policy with the `rollout` playbook, or move the pod to a node that has it."
        return _policy_none(view), f"{remedy} In the pod, also {in_the_pod}." if steps else remedy
    if code == FRACTIONAL_CPU:
        return _fractional(names, pod, view.cpu_step)
    remedy = _sentence(in_the_pod or "create the pod anew")
    if code == NOT_GUARANTEED:
        template = len(pod.containers) > 1 and manifest["metadata"].get("ownerReferences")
        hint = " A container that its workload does not list is injected: set it in the injector." if template else ""
        return _not_guaranteed(manifest, pod), remedy + hint
    own = _sentence(in_the_pod or f"give {joined(names)} whole CPUs, with requests and limits that are equal")
    if code == POD_POOL:
        return f"The pod has CPUs of its own, and {joined(names)} shares them within the pod.", own
    if view.rules.pod_level_managers_gate:
        return f"The pod sets spec.resources, and {joined(names)} is not Guaranteed by its own resources.", own
    return "The pod sets spec.resources, and this kubelet pins no container of such a pod.", remedy


def _policy_none(view: NodeView) -> str:
    pending = view.reading is not None and view.reading.settings.get("cpuManagerPolicy") == "static"
    return "The node's CPU manager policy is none." + pending * " Its files say static, which its kubelet has not read."


def _fractional(names: list[str], pod: Pod, step: int) -> tuple[str, str]:
    asked = {name: dict(amounts).get("cpu", 0) for name, __, amounts in pod.containers if name in names}
    largest = max(asked, key=asked.__getitem__)
    requests = joined([f"{name} requests {cpu_quantity(amount)}" for name, amount in asked.items()])
    edit = Edit(largest, "cpu", str(_rounded_up(asked[largest], step)))
    return f"Only whole CPUs are pinned, and {requests}.", _sentence(f"to pin it, {_spelled(edit)}")


def _not_guaranteed(manifest: Json, pod: Pod) -> str:
    status = manifest.get("status") or {}
    if pod.pod_level is not None:
        cause = "its spec.resources lacks a CPU or memory limit, or requests less"
    else:
        shortfalls = shortfalls_of(manifest["spec"], status)
        by_container = groupby(shortfalls, key=lambda each: each.container)
        cause = (
            "; ".join(_shortfalls(list(own)) for __, own in by_container)
            or "it was given that class when it was created"
        )
    return f"The pod is {status['qosClass'] + ', ' if status.get('qosClass') else ''}not Guaranteed: {cause}."


def _shortfalls(own: list[Shortfall]) -> str:
    """Of one container."""
    unlimited = " or ".join(_RESOURCES[each.resource] for each in own if not each.limit)
    parts = [f"has no {unlimited} limit"] if unlimited else []
    for each in (each for each in own if each.limit):
        request, limit = (_quantity(each.resource, amount) for amount in (each.request, each.limit))
        parts.append(f"requests {request} {_RESOURCES[each.resource]} with a limit of {limit}")
    return f"the {KINDS[own[0].kind]} {own[0].container} {joined(parts)}"


def _spelled(edit: Edit) -> str:
    resource = _RESOURCES[edit.resource]
    if edit.amount is None:
        return f"give {edit.container} a {resource} request and limit that are equal"
    return f"set the {resource} request and limit of {edit.container} to {edit.amount}"


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _rounded_up(millicores: int, step: int) -> int:
    return step * max(math.ceil(millicores / 1000 / step), 1)


def _quantity(resource: str, amount: Fraction) -> str:
    return cpu_quantity(math.ceil(amount * 1000)) if resource == "cpu" else format_bytes(math.ceil(amount))
