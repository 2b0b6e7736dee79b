"""Which objects to write so that a pool gets some settings, or gets back those that it had."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..._change.diagnosis import differences
from ..._change.undo import EDITED_SINCE, NOTHING_TO_UNDO
from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import annotations_of, labels_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._kubelet.fields import MAP_FIELDS, Settings
from ..._kubelet.settings import merge_settings, needed_changes, same_value
from ..._node.flavor import OVERRIDDEN, OWNED_ELSEWHERE, UPDATE_OWNER
from .annotations import Write, continued, last_change_of
from .drop_ins import DropIn, drop_ins_of, outlook_of, with_drop_ins
from .machine_config import (
    DEFAULT_SIZING,
    FILE_FIELDS,
    GROUP,
    KUBELET_CONF,
    ROLE_LABEL,
    SIZING_FILE,
    Outlook,
    kubelet_conf,
    settings_in,
    sizing_of,
    spec_of,
    turns_smt_off,
)
from .owners import ARO_LABEL, is_aros, profile_behind, require_no_owner
from .pool import SUFFIX, Pool, generator_of, nosmt_name, role_of, selects, takes_role
from .profile import PROFILE, Profile
from .profile_change import (
    CANNOT_EXPRESS,
    as_kubelet_config,
    profile_cautions,
    profile_writes,
    require_applied,
    side_effects,
    under_way,
)

NOT_HONOURED = Code("not_on_openshift4", "error", "The machine config operator cannot honour a setting or control.")
CANNOT_WIN = Code("kubelet_config_cannot_win", "error", "A new KubeletConfig would not take effect in the pool.")
SIZING_ENDS = Code("automatic_sizing_ends", "warning", "Setting systemReserved turns the automatic reservation off.")
ARO_COPIED = Code("aro_config_copied", "warning", "ARO's KubeletConfig is carried over into one of ours.")

NOSMT_SPEC = {"kernelArguments": ["nosmt"]}
_HIGHEST_SUFFIX = "9"
_GENERATED = f"{GROUP}/generated-by-controller-version"


@dataclass(frozen=True)
class PoolChange:
    """`expected` is what each kubelet must show afterwards, and `record` what a later rollback undoes."""

    outlook: Outlook
    expected: Settings
    writes: tuple[Write, ...] = ()
    record: tuple[Write, ...] | None = None
    kubelet_config: str | None = None  # the one that wins afterwards
    related: Json | None = None  # its whole `kubeletConfig`
    findings: tuple[Finding, ...] = ()
    drop_ins: tuple[DropIn, ...] = ()


def plan_settings(pool: Pool, settings: Settings, smt: str | None = None) -> PoolChange:
    _require_settable(settings)
    if "cpuManagerPolicy" in settings and same_value("cpuManagerPolicy", settings["cpuManagerPolicy"], "none"):
        settings = {**settings, "cpuManagerPolicyOptions": None}  # they would be fatal
    writes = [*_kubelet_writes(pool, settings), *_smt_writes(pool, smt)]
    change = _after(pool, writes, settings)
    _require_not_overridden(pool, change, settings)
    change = _with_side_effects(pool, change, settings)
    if not writes:
        return change
    unfinished = pool.progress and pool.progress.purpose != "rollback"
    earlier = last_change_of(pool.raw) if unfinished else []
    made = [write for write in earlier if pool.spec(write.kind, write.name) == write.after]
    return replace(change, record=tuple(continued(made, writes)), findings=tuple(_cautions(pool, change, settings)))


def plan_rollback(pool: Pool) -> PoolChange:
    """A pool that is back already gives a change without writes."""
    recorded, writes = last_change_of(pool.raw), []
    if not recorded:
        nothing = NOTHING_TO_UNDO.finding(f"The pool {pool.name} records no change of ours.", "None needed.")
        return replace(_after(pool, [], {}), findings=(nothing,))
    winner = _source_of_truth(pool)
    profile = pool.profile_of(winner)
    for write in recorded:
        now = pool.spec(write.kind, write.name)
        if write.kind == PROFILE and now is None and profile_behind(winner) == write.name:
            require_no_owner(winner, ())
        if now == write.before:
            continue
        if now != write.after:
            raise _edited(f"{write} was {'deleted' if now is None else 'edited'} after our change")
        deciding = {"KubeletConfig": winner and name_of(winner), PROFILE: profile_behind(winner)}
        if winner and deciding.get(write.kind, write.name) != write.name:
            raise _edited(f"KubeletConfig/{name_of(winner)} has overridden {write} since our change")
        if write.kind == PROFILE and profile:
            require_applied(profile)
        writes.append(Write(write.kind, write.name, now, write.before))

    if profile:
        recorded = [as_kubelet_config(profile, w.before, w.after) if str(w) == str(profile) else w for w in recorded]
    ours = [_kubelet_part(spec) for write in recorded for spec in (write.before, write.after)]
    restored = _after(pool, writes, {}).outlook.settings
    touched = {name: value for part in ours for name, value in part.items() if name in (*FILE_FIELDS, "systemReserved")}
    expected = {name: restored.get(name) for name in touched}
    for name in MAP_FIELDS.intersection(restored, touched):
        expected[name] = {**dict.fromkeys(touched[name] or ()), **restored[name]}
    return _after(pool, writes, expected)


def outlook_differences(first: Outlook, second: Outlook, first_is: str, second_is: str) -> str:
    """Empty if nodes would boot the same."""
    found = [differences(first.all_settings, second.all_settings, first_is, second_is)]
    if first.nosmt != second.nosmt:
        found.append(f"nosmt is set only {first_is if first.nosmt else second_is}")
    if first.isolates_otherwise(second):
        found.append(f"the kernel isolates CPUs {first.isolated[-1]} {first_is}, and {second.isolated[-1]} {second_is}")
    if not any(found):
        hidden = differences(first.generated.all_settings, second.generated.all_settings, first_is, second_is)
        return f"beneath a drop-in, {hidden}" if hidden else ""
    return "; ".join(filter(None, found))


def _edited(what: str) -> CpuManagerError:
    return CpuManagerError(
        f"{what}, and going back would not respect that.",
        "Use `rollout` with the earlier settings instead: it changes only those.",
        EDITED_SINCE,
    )


def _kubelet_part(spec: Json | None) -> Json:
    return (spec or {}).get("kubeletConfig") or {}


def _own_name(pool: Pool) -> str:
    return f"cpu-manager-{pool.name}"


def _source_of_truth(pool: Pool) -> Json | None:
    """The winning KubeletConfig, or ours if a run was cut off before the operator had rendered it."""
    waiting = [each for each in pool.unrendered() if name_of(each).startswith(_own_name(pool))]
    return waiting[-1] if waiting else pool.winner()


def _after(pool: Pool, writes: Sequence[Write], requested: Settings) -> PoolChange:
    from_profile, isolated = _from_profile(pool, writes)
    write = next((each for each in writes if each.kind == "KubeletConfig"), from_profile)
    if write and write.after is not None:
        name, spec = write.name, write.after
    else:
        winner = pool.winner(without=write.name) if write else _source_of_truth(pool)
        name, spec = (name_of(winner), spec_of(winner)) if winner else ("", {})
    document = _kubelet_part(spec)
    if not name and (source := pool.last_to_write(KUBELET_CONF, write.name if write else None)):
        document = settings_in(kubelet_conf(source))

    ours = nosmt_name(pool.name)
    own_nosmt = next((each.after for each in writes if each.name == ours), pool.spec("MachineConfig", ours))
    nosmt = turns_smt_off({"spec": own_nosmt}) or bool(_foreign_nosmt(pool))
    rewritten = write.name if write else name
    later = pool.overriding(SIZING_FILE, name, without=rewritten) if name else None
    sizing = sizing_of(later) if later else _sizing(pool, spec, rewritten)
    outlook = with_drop_ins(Outlook(settings_in(document), sizing, nosmt, isolated=isolated), pool.rendered)

    expected = {field: value for field, value in requested.items() if field != "systemReserved"}
    if "systemReserved" in requested and outlook.sizing:
        # A key that is removed falls back to the operator's default.
        expected["systemReserved"] = {
            key: outlook.sizing.get(key) for key in requested["systemReserved"] or ("cpu", "memory")
        }
    drop_ins = tuple(drop_ins_of(pool.rendered))
    return PoolChange(
        outlook, expected, tuple(writes), kubelet_config=name or None, related=document, drop_ins=drop_ins
    )


def _profile_edits(pool: Pool, writes: Sequence[Write]) -> tuple[Profile, list[Json]] | None:
    """The profile that this or an unfinished run edits, and its parts: as they were at first, and last as they end."""
    profile = pool.profile_of(_source_of_truth(pool))
    if profile is None:
        return None
    earlier, write = under_way(pool, profile), next((each for each in writes if each.kind == PROFILE), None)
    if not (earlier or write):
        return None
    recorded = [earlier.before, earlier.after] if earlier else []
    return profile, [parts for parts in (*recorded, profile.parts, write and write.after) if parts]


def _from_profile(pool: Pool, writes: Sequence[Write]) -> tuple[Write | None, tuple[str, ...]]:
    """What the node tuning operator is to make of our edit: its KubeletConfig, and any new list of isolated CPUs."""
    if not (edits := _profile_edits(pool, writes)):
        return None, ()
    profile, history = edits
    lists = list(map(profile.isolated, history))
    return as_kubelet_config(profile, history[0], history[-1]), (lists[-1],) if len(set(lists)) > 1 else ()


def _with_side_effects(pool: Pool, change: PoolChange, settings: Settings) -> PoolChange:
    """They are verified like what was asked for, unless a drop-in hides them."""
    if not (edits := _profile_edits(pool, change.writes)):
        return change
    profile, history = edits
    effects, expected = side_effects(profile, history[0], history[-1], settings), dict(change.expected)
    for name in effects.keys() - needed_changes(change.outlook.settings, effects).keys():
        expected[name] = {**effects[name], **(expected.get(name) or {})} if name in MAP_FIELDS else effects[name]
    return replace(change, expected=expected)


def _sizing(pool: Pool, spec: Json, rewritten: str) -> dict[str, str] | None:
    """The sizing file is written only by a KubeletConfig that has something to say, so an older one can supply it."""
    given = {key: value for key, value in (_kubelet_part(spec).get("systemReserved") or {}).items() if value}
    if given.keys() & DEFAULT_SIZING or spec.get("autoSizingReserved") is False:
        return {key: given.get(key, usual) for key, usual in DEFAULT_SIZING.items()}
    if spec.get("autoSizingReserved"):
        return None
    source = pool.last_to_write(SIZING_FILE, without=rewritten or None)
    return sizing_of(source) if source else dict(DEFAULT_SIZING)


def _require_settable(settings: Settings) -> None:
    if "featureGates" in settings:
        raise CpuManagerError(
            "The operator refuses featureGates in a KubeletConfig.",
            "Leave them out. On OpenShift they belong to the FeatureGate named cluster.",
            NOT_HONOURED,
        )
    if lost := sorted(set(settings.get("systemReserved") or ()) - set(DEFAULT_SIZING)):
        raise CpuManagerError(
            f"OpenShift's own flag --system-reserved would hide {', '.join(lost)} in systemReserved.",
            "Put that in kubeReserved.",
            NOT_HONOURED,
        )


def _require_not_overridden(pool: Pool, change: PoolChange, settings: Settings) -> None:
    for name, value in needed_changes(change.outlook.all_settings, settings).items():
        paths = [each.path for each in change.drop_ins if each.decides(name, value)]
        source = pool.last_to_write(paths[-1]) if paths else None
        # A key that is only removed falls back to whatever gives it.
        if not paths and name == "systemReserved" and any((value or {}).values()) and change.kubelet_config:
            source = pool.overriding(SIZING_FILE, change.kubelet_config)
            paths = [SIZING_FILE] if source else []
        if paths:
            raise CpuManagerError(
                f"{paths[-1]} decides {name} in the pool {pool.name}, whatever a KubeletConfig says.",
                f"Change that file in the MachineConfig {name_of(source or pool.rendered)}, or take it out.",
                OVERRIDDEN,
            )


def _kubelet_writes(pool: Pool, settings: Settings) -> list[Write]:
    needed = needed_changes(_after(pool, [], {}).outlook.all_settings, settings)
    if not needed:
        return []
    winner = _source_of_truth(pool)
    if profile := pool.profile_of(winner):
        return profile_writes(pool, profile, settings)
    before = spec_of(winner) if winner else {}
    after = {**before, "kubeletConfig": merge_settings(_kubelet_part(before), {**settings, **needed})}
    _require_no_raw_file(pool, winner)
    if after["kubeletConfig"] == _kubelet_part(before):
        return []  # only defaults were to be removed
    require_no_owner(winner, list(needed))
    from_aro = bool(winner and is_aros(winner))
    if after.get("autoSizingReserved") and after["kubeletConfig"].get("systemReserved"):
        raise CpuManagerError(
            "The pool's KubeletConfig has autoSizingReserved, and the operator refuses systemReserved beside it.",
            f"Use kubeReserved or reservedSystemCPUs{'' if from_aro else ', or turn autoSizingReserved off'}.",
            NOT_HONOURED,
        )
    if winner and not from_aro and [name_of(each) for each in pool.pools if selects(winner, each)] == [pool.name]:
        return [Write("KubeletConfig", name_of(winner), before, after)]

    # KubeletConfigs are not merged, so a new one must repeat all that the pool gets from the one that wins today.
    taken = set(map(name_of, pool.kubelet_configs))
    names = itertools.chain([_own_name(pool)], (f"{_own_name(pool)}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if name not in taken)
    _require_new_one_wins(pool, name)
    return [Write("KubeletConfig", name, None, {**after, "machineConfigPoolSelector": _selector(pool)})]


def _smt_writes(pool: Pool, smt: str | None) -> list[Write]:
    name, foreign = nosmt_name(pool.name), _foreign_nosmt(pool)
    ours = pool.spec("MachineConfig", name)
    if smt is None or (smt == "off") == bool(foreign or turns_smt_off({"spec": ours})):
        return []
    if profile := profile_behind(_source_of_truth(pool)):
        raise CpuManagerError(
            f"With SMT {smt}, the PerformanceProfile {profile} must list other CPUs, and the API does not show which.",
            "Edit the profile yourself: nosmt in spec.additionalKernelArgs, together with the lists in spec.cpu.",
            CANNOT_EXPRESS,
        )
    if foreign or ours not in (None, NOSMT_SPEC):
        raise CpuManagerError(
            f"SMT is decided by the MachineConfig {', '.join(foreign) or name}, which is not as we write it.",
            "Change its kernelArguments instead.",
            OWNED_ELSEWHERE,
        )
    _require_own_role(pool)
    return [Write("MachineConfig", name, ours, NOSMT_SPEC if smt == "off" else None)]


def _foreign_nosmt(pool: Pool) -> list[str]:
    return [name_of(each) for each in pool.sources if turns_smt_off(each) and name_of(each) != nosmt_name(pool.name)]


def _require_no_raw_file(pool: Pool, winner: Json | None) -> None:
    source = pool.last_to_write(KUBELET_CONF)
    if winner is None and source and not generator_of(source) and _GENERATED not in annotations_of(source):
        raise CpuManagerError(
            f"The MachineConfig {name_of(source)} writes all of {KUBELET_CONF}, and is not the operator's.",
            "Change the file there, or move its settings to a KubeletConfig.",
            OWNED_ELSEWHERE,
        )


def _require_own_role(pool: Pool) -> None:
    if not takes_role(pool.raw, pool.name):
        raise CpuManagerError(
            f"The pool {pool.name} does not select MachineConfigs with the label {ROLE_LABEL}={pool.name}.",
            "Add that value to its machineConfigSelector.",
            CANNOT_WIN,
        )


def _require_new_one_wins(pool: Pool, name: str) -> None:
    _require_own_role(pool)
    if any(
        annotations_of(each).get(SUFFIX) == _HIGHEST_SUFFIX for each in pool.kubelet_configs if selects(each, pool.raw)
    ):
        raise CpuManagerError(
            f"The pool {pool.name} has used all ten numbers that the operator gives to KubeletConfigs.",
            "Fold them into one, and delete the others.",
            CANNOT_WIN,
        )
    if source := pool.overriding(KUBELET_CONF, name):
        order = "Among roles other than worker," if pool.merges_worker_first else "Before OpenShift 4.15"
        if pool.merges_worker_first and pool.name == "worker":
            reason, other_way = "Every other role wins over worker", "take that role out of the pool's selector"
        else:
            reason, other_way = f"{order} the last name wins", "use a pool whose name sorts after that"
        raise CpuManagerError(
            f"{reason}, so the inherited {name_of(source)} would override {pool.rank_of_generated(name)[1]}.",
            f"Change the pool {role_of(source)}, or {other_way}.",
            CANNOT_WIN,
        )


def _selector(pool: Pool) -> Json:
    """A label that only this pool has; by preference the one that OpenShift gives its own pools."""
    usual, labels = f"pools.operator.{GROUP}/{pool.name}", labels_of(pool.raw)
    others = [labels_of(each) for each in pool.pools if name_of(each) != pool.name]
    for key in sorted(labels, key=lambda key: (key != usual, pool.name not in key + labels[key], key)):
        if key != ARO_LABEL and all(other.get(key) != labels[key] for other in others):
            return {"matchLabels": {key: labels[key]}}
    raise CpuManagerError(
        f"The pool {pool.name} has no label of its own for a KubeletConfig to select.",
        f"Run `oc label mcp {pool.name} {usual}=`.",
        CANNOT_WIN,
    )


def _cautions(pool: Pool, change: PoolChange, settings: Settings) -> Iterator[Finding]:
    if change.outlook.sizing and outlook_of(pool.rendered).sizing is None:
        amounts = ", ".join(f"{key}={value}" for key, value in change.outlook.sizing.items())
        yield SIZING_ENDS.finding(
            f"Nodes size systemReserved themselves today. Afterwards each has {amounts}.",
            "Give the memory too, or use kubeReserved or reservedSystemCPUs instead.",
        )
    winner = pool.winner()
    if winner and is_aros(winner) and change.kubelet_config != name_of(winner):
        yield ARO_COPIED.finding(
            f"ARO would undo an edit of KubeletConfig/{name_of(winner)}, so {change.kubelet_config} repeats it. "
            "ARO's later edits do not reach kubelet.conf, and a KubeletConfig that it creates anew overrides ours.",
            "Run `audit` with these settings after ARO's maintenance.",
        )
    for write in change.writes:
        if write.kind == PROFILE and (profile := pool.profile_of(winner)):
            yield from profile_cautions(profile, write, settings)
        found = pool.find(write.kind, write.name)
        if found and any("argocd.argoproj.io/" in key for key in (*labels_of(found), *annotations_of(found))):
            yield UPDATE_OWNER.finding(
                f"Argo CD tracks {write}. A sync would undo the change, with another reboot of each node.",
                "Put the same settings in its repository.",
            )
