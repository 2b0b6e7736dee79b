"""Settings that the kubelet accepts and then does not use, because of another setting."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .._common.findings import Code, Finding
from .._common.wording import shown
from .effective import Effective
from .fields import DEFAULTS, RESERVATION_FIELDS
from .settings import same_value

NO_EFFECT = Code("setting_without_effect", "warning", "Another setting overrides this one, or leaves it unused.")

_POLICY_OF = {
    "topologyManagerScope": "topologyManagerPolicy",
    "topologyManagerPolicyOptions": "topologyManagerPolicy",
    "reservedMemory": "memoryManagerPolicy",
}


def no_effect_findings(effective: Effective, asked: Mapping[str, Any]) -> Iterator[Finding]:
    """Only about what was `asked` for: many installers set a cpu quantity on every node, and it does no harm."""
    config = effective.config
    for field in RESERVATION_FIELDS:
        amounts = asked.get(field)
        if config.get("reservedSystemCPUs") and isinstance(amounts, Mapping) and amounts.get("cpu") is not None:
            yield NO_EFFECT.finding(
                f"{field}.cpu is {shown(amounts['cpu'])} and has no effect:"
                f" {effective.where('reservedSystemCPUs')} takes its place.",
                f"Do not ask for {field}.cpu. The list alone decides how many CPUs are reserved.",
            )
    for field, policy in _POLICY_OF.items():
        is_set = asked.get(field) is not None and not same_value(field, asked[field], None)
        if is_set and config[policy] == DEFAULTS[policy]:
            yield NO_EFFECT.finding(
                f"{field} has no effect while {effective.where(policy)} is {config[policy]}.",
                f"Do not ask for {field} until you also change {policy}.",
            )
