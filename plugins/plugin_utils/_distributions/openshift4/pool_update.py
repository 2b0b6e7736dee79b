"""Writing a change under a pause, so that each node reboots once however many objects it takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import yaml

from ..._cluster.client import ApiClient, ApiError, Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import condition, status_of
from ..._cluster.waiting import Tick, patiently, poll
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from .annotations import Progress, Write, last_change_annotation, progress_annotation, progress_of
from .change import PoolChange, outlook_differences
from .drop_ins import outlook_of
from .machine_config import GROUP, ROLE_LABEL, Outlook, path_of
from .pool import Pool, degraded_lines, failure_of, is_paused, state_of, target_of
from .preflight import NOT_RENDERED
from .profile import PROFILE, SNIPPET, patch_for, profile_path

OBJECT_CHANGED = Code(
    "object_changed_meanwhile", "error", "An OpenShift object changed between the plan and its write."
)

_WRITE_TRIES = 10
_LONGEST_REASON = 500


def hand_over(api: ApiClient, pool: Pool, change: PoolChange, purpose: str, timeout: float, tick: Tick) -> str:
    """Pause, write, wait for the rendering, and restore the pause. Returns the rendered configuration's name.

    The pause and its record are one write, so no crash can leave a pause whose owner is unknown.
    """
    for write in change.writes:
        _send(api, pool.name, write, dry_run=True)
    since = pool.progress.since if pool.progress and not pool.progress.halted else api.now()
    record = last_change_annotation(change.record) if change.record is not None else {}

    def begin(raw: Json) -> Json:
        earlier = progress_of(raw)
        if target_of(raw) != target_of(pool.raw) and not earlier:
            raise _changed(f"The pool {pool.name}")
        ours = not is_paused(raw) or bool(earlier and earlier.paused)
        return _patch({**progress_annotation(Progress(purpose, since, ours)), **record}, paused=True)

    _update(api, pool.name, begin)
    for write in change.writes:
        _send(api, pool.name, write)
    target = _wait_for_rendering(api, pool, change, timeout, tick)

    def resume(raw: Json) -> Json:
        progress = progress_of(raw)
        if progress is None or not progress.paused:
            return {}
        return _patch(progress_annotation(replace(progress, paused=False)), paused=False)

    patiently(lambda: _update(api, pool.name, resume), timeout, tick)
    return target


def halt(api: ApiClient, name: str, reason: str, pause: bool) -> bool:
    """Record why the run gave up, and with `pause` keep the operator from further nodes. True if the pause is ours."""

    def stop(raw: Json) -> Json:
        progress = progress_of(raw)
        if progress is None:
            return {}
        ours = progress.paused if is_paused(raw) else pause
        halted = replace(progress, paused=ours, halted=reason[:_LONGEST_REASON])
        return _patch(progress_annotation(halted), paused=True if ours else None)

    progress = progress_of(_update(api, name, stop))
    return bool(progress and progress.paused)


def finish(api: ApiClient, name: str) -> None:
    api.patch(path_of("MachineConfigPool", name), _patch(progress_annotation(None)))


def manifest(pool: str, write: Write) -> Json:
    labels = {"labels": {ROLE_LABEL: pool}} if write.kind == "MachineConfig" else {}
    metadata = {"name": write.name, **labels}
    return {"apiVersion": f"{GROUP}/v1", "kind": write.kind, "metadata": metadata, "spec": write.after}


def diff_of(pool: Pool, change: PoolChange) -> dict[str, str]:
    def described(outlook: Outlook) -> str:
        return yaml.safe_dump({**outlook.all_settings, **({"smt": "off"} if outlook.nosmt else {})})

    def done_to(write: Write) -> str:
        return "created" if write.before is None else "deleted" if write.after is None else "patched"

    notes = "".join(f"# {done_to(write)}: {write}\n" for write in change.writes)
    was, will_be = _profile_lines(change.writes)
    return {
        "before_header": f"pool {pool.name}",
        "after_header": f"pool {pool.name}",
        "before": described(outlook_of(pool.rendered)) + was,
        "after": described(change.outlook) + notes + will_be,
    }


def _profile_lines(writes: Iterable[Write]) -> tuple[str, str]:
    """The parts that change. The annotation is only named, since it holds more than our settings."""
    was = will_be = ""
    for before, after in ((each.before or {}, each.after or {}) for each in writes if each.kind == PROFILE):
        for part in (part for part in after if before[part] != after[part]):
            if part == SNIPPET:
                will_be += f"#   the annotation {SNIPPET}\n"
            else:
                was += f"#   {part}: {before[part] or 'unset'}\n"
                will_be += f"#   {part}: {after[part] or 'unset'}\n"
    return was, will_be


def _patch(annotations: Mapping[str, str | None], paused: bool | None = None) -> Json:
    return {"metadata": {"annotations": dict(annotations)}, **({} if paused is None else {"spec": {"paused": paused}})}


def _update(api: ApiClient, name: str, patch_of: Callable[[Json], Json]) -> Json:
    """The operator writes a pool's status all the time, so a conflict is ordinary."""
    path = path_of("MachineConfigPool", name)
    for __ in range(_WRITE_TRIES):
        raw = api.get(path)
        if not (patch := patch_of(raw)):
            return raw
        patch["metadata"]["resourceVersion"] = raw["metadata"]["resourceVersion"]
        try:
            return api.patch(path, patch)
        except ApiError as error:
            if error.status != 409:
                raise
    raise _changed(f"The pool {name}")


def _send(api: ApiClient, pool: str, write: Write, dry_run: bool = False) -> None:
    """A dry run finds a missing permission or a webhook's refusal before the pool is paused."""
    path = profile_path(write.name) if write.kind == PROFILE else path_of(write.kind, write.name)
    option = "All" if dry_run else None
    for __ in range(_WRITE_TRIES):
        found = api.find(path)
        if state_of(write.kind, found) != write.before:
            break
        try:
            if found is None:
                api.create(path_of(write.kind), manifest(pool, write), dryRun=option)
            elif write.after is None:
                unchanged = {"resourceVersion": found["metadata"]["resourceVersion"]}
                api.delete(path, {"preconditions": unchanged, **({"dryRun": [option]} if dry_run else {})})
            elif write.kind == PROFILE:
                api.patch(path, patch_for(found, write.after), dryRun=option)
            else:
                api.replace(path, {**found, "spec": write.after}, dryRun=option)
            return
        except ApiError as error:
            if error.status != 409:
                raise
    raise _changed(str(write))


def _changed(what: str) -> CpuManagerError:
    return CpuManagerError(
        f"{what} changed after the plan was made.", "Find out what edits it, then run again.", OBJECT_CHANGED
    )


def _wait_for_rendering(api: ApiClient, pool: Pool, change: PoolChange, timeout: float, tick: Tick) -> str:
    """A status can be left over from the last change, so the proof is the content of what was rendered."""
    outlooks: dict[str, Outlook] = {}
    name, profile = pool.name, pool.profile_of(pool.find("KubeletConfig", change.kubelet_config or ""))
    target = missing = ""

    def look() -> str | None:
        nonlocal target, missing
        raw = api.get(path_of("MachineConfigPool", name))
        target = target_of(raw)
        if target not in outlooks:
            outlooks[target] = outlook_of(api.get(path_of("MachineConfig", target)))
        missing = outlook_differences(change.outlook, outlooks[target], "in the objects", f"in {target}")
        if not missing:
            return None
        config = api.find(path_of("KubeletConfig", change.kubelet_config)) if change.kubelet_config else None
        if config and (failure := failure_of(config)):
            missing += f". The operator says of KubeletConfig/{name_of(config)}: {failure}"
            if status_of(config).get("observedGeneration") == config["metadata"]["generation"]:
                raise not_rendered("")
        if (degraded := condition(raw, "RenderDegraded")).get("status") == "True":
            missing += f". RenderDegraded: {degraded.get('message', '').rstrip('.')}"
        if profile and (lines := degraded_lines(api.find(profile_path(profile.name)) or {})):
            missing += f". {profile} is {' | '.join(lines).rstrip('.')}"
        return f"waiting for the operator to render the pool {name}"

    def not_rendered(when: str) -> CpuManagerError:
        tuning = ", and that of cluster-node-tuning-operator" if profile else ""
        return CpuManagerError(
            f"The operator has not rendered the change for the pool {name}{when}: {missing}.",
            f"Read the log of machine-config-controller in openshift-machine-config-operator{tuning}.",
            NOT_RENDERED,
        )

    if not poll(look, timeout, tick):
        raise not_rendered(f" after {timeout:g} s")
    return target
