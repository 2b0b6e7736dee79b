"""The steps, by the names that the roles call them. Their order is in the roles' task files, and only there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ..._fleet.context import Context
from .. import explaining
from . import (
    apply,
    audit,
    drain,
    hook,
    kubeconfig,
    plan,
    platform,
    reboot,
    release,
    report,
    request,
    stop,
    survey,
    upgrade,
    verify,
    wave,
)


@dataclass(frozen=True)
class Step:
    run: Callable[[Context], None]
    fails_task: Literal["outside_playbooks", "always", "never"] = "outside_playbooks"


STEPS = {
    "begin": Step(request.begin),
    "survey": Step(survey.survey),
    "fetch_kubeconfig": Step(kubeconfig.fetch),
    "audit": Step(audit.audit),
    "explain.locate": Step(explaining.locate),
    "explain.answer": Step(explaining.answer),
    "plan": Step(plan.plan),
    "stop": Step(stop.stop),
    "wave.begin": Step(wave.begin),
    "hook.begin": Step(hook.begin),
    "hook.passed": Step(hook.passed),
    "hook.failed": Step(hook.failed),
    "hook.end": Step(hook.end),
    "drain": Step(drain.drain),
    "apply": Step(apply.apply),
    "verify": Step(verify.verify),
    "inspect": Step(verify.inspect),
    "uncordon": Step(release.uncordon),
    # `release` must still get its turn to cordon the node again, and then fails in its place.
    "recheck": Step(verify.recheck, fails_task="never"),
    "release": Step(release.release),
    "release_and_fail": Step(release.release_and_fail),
    "platform.prepare": Step(platform.prepare),
    "platform.roll_out": Step(platform.roll_out),
    "platform.inspect": Step(platform.inspect),
    "reboot.check_request": Step(reboot.check_request),
    "reboot.check_plan": Step(reboot.check_plan),
    "reboot.hold_lock": Step(reboot.hold_lock),
    "reboot.stop": Step(reboot.stop),
    "reboot.confirm": Step(reboot.confirm),
    "reboot.give_up": Step(reboot.give_up),
    "reboot.resume": Step(reboot.resume),
    "reboot.remember": Step(reboot.remember),
    "reboot.forget": Step(reboot.forget),
    "upgrade.admit": Step(upgrade.admit),
    "upgrade.apply": Step(upgrade.apply),
    "upgrade.guard": Step(upgrade.guard),
    "report": Step(report.report, fails_task="always"),
    "conclude": Step(report.conclude, fails_task="always"),
}
