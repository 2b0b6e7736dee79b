"""A change on RKE2 and K3s: values go to our own drop-in, and removals to the file that has the value."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._common.errors import CpuManagerError
from ..._common.findings import Finding
from ..._formats import kubelet_config
from ..._kubelet.effective import KubeletInputs
from ..._kubelet.flags import FLAG_OF_FIELD, settings_from_flags
from ..._kubelet.settings import Settings, needed_changes
from ..._node.flavor import OVERRIDDEN, OWNED_ELSEWHERE, UPDATE_OWNER, Edit
from ..systemd.layers import spread
from . import k3s_config
from .files import Installation, Item, swallowed

_DROP_IN = "zz-nodeops-cpu-manager.yaml"
_COMMENT = "# Written by the Ansible collection nodeops.cpu_manager.\n"
_CLUSTER = "the provisioning Cluster (clusters.provisioning.cattle.io)"


def our_file(installation: Installation) -> str:
    return f"{installation.drop_in_directory}/{_DROP_IN}"


def rancher_file(installation: Installation) -> str:
    return f"{installation.drop_in_directory}/50-rancher.yaml"


def plan_edit(installation: Installation, inputs: KubeletInputs, patch: Settings) -> Edit:
    snapshot, ours = installation.snapshot, our_file(installation)
    layers = spread(inputs, patch, None)
    texts = _removals(installation, layers.flags)
    texts[ours] = k3s_config.patch_text(snapshot.text(ours) or _COMMENT, ours, layers.flags)
    if texts[ours] == _COMMENT:
        del texts[ours]
    for path, part in layers.documents.items():
        if path != installation.defaults_file:
            texts[path] = kubelet_config.patch_text(snapshot.text(path) or "", path, part)

    after = replace(installation, snapshot=snapshot.with_files(texts))
    if ours in texts:
        _require_last_word(after, inputs.version.at_least(1, 32))
    return Edit(texts, findings=(_reminder(after),) if needs_rancher(after) else ())


def needs_rancher(installation: Installation) -> bool:
    """Does Rancher provision this node, without knowing all that our drop-in sets?"""
    if rancher_file(installation) not in installation.files:
        return False
    theirs, ours = (_settings_in(installation, path(installation)) for path in (rancher_file, our_file))
    return bool(needed_changes(theirs, ours))


def rancher_remedy(installation: Installation) -> str:
    ours = our_file(installation)
    items = [item.text for item in installation.items if item.path == ours]
    # The kubelet refuses a NUMA node's memory given twice, so the two lists must never meet.
    clashes = "reservedMemory" in _settings_in(installation, ours)
    when = "just before you save that: reserved-memory must not be given twice" if clashes else "afterwards"
    return (
        f"Once all of its nodes are converted, add {json.dumps(items)} to `kubelet-arg` in {_CLUSTER}, in the last"
        " entry of spec.rkeConfig.machineSelectorConfig that sets it for these machines, or else in"
        f" spec.rkeConfig.machineGlobalConfig. Remove {ours} {when}."
    )


def _reminder(installation: Installation) -> Finding:
    message = "Rancher provisions this node, and a machine that it adds or replaces will not have these settings."
    return UPDATE_OWNER.finding(message, rancher_remedy(installation))


def _settings_in(installation: Installation, path: str) -> Settings:
    return settings_from_flags([item.flag for item in installation.items if item.path == path])


def _removals(installation: Installation, patch: Settings) -> dict[str, str]:
    """Appending cannot take back what another file sets."""
    texts = {}
    for path in dict.fromkeys(item.path for item in installation.items if item.path != our_file(installation)):
        removal = _to_remove(_settings_in(installation, path), patch)
        if not removal:
            continue
        flags = ", ".join(FLAG_OF_FIELD[name] for name in removal)
        if path == rancher_file(installation):
            raise CpuManagerError(
                f"{path} sets {flags}, which a later file cannot take back, and Rancher writes that file.",
                f"Remove it from `kubelet-arg` under spec.rkeConfig in {_CLUSTER}, and run again.",
                OWNED_ELSEWHERE,
            )
        if path not in installation.files:
            raise _overridden(f"{path} sets {flags} with --kubelet-arg.", "Move that argument to config.yaml")
        texts[path] = k3s_config.patch_text(installation.files[path], path, removal)
    return texts


def _to_remove(present: Settings, patch: Settings) -> Settings:
    removal: Settings = {}
    for name in patch.keys() & present.keys():
        value = patch[name]
        if value is None or (name == "reservedMemory" and needed_changes(present, {name: value})):
            removal[name] = None  # repeats of --reserved-memory add up
        elif isinstance(value, Mapping) and (keys := [key for key in present[name] if value.get(key, "") is None]):
            removal[name] = dict.fromkeys(keys)
    return removal


def _require_last_word(after: Installation, drops_items: bool) -> None:
    ours, paths, items = our_file(after), list(after.files), after.items
    for path in paths[paths.index(ours) + 1 :]:
        if k3s_config.replaces_list(after.files[path], path):
            raise _overridden(f"{path} is read after {ours}, and replaces its list.", "Write `kubelet-arg+` there")

    indexes = [index for index, item in enumerate(items) if item.path == ours]
    for index, culprit in swallowed(items).items() if drops_items else ():
        if index in indexes:
            raise _overridden(
                f"The last kubelet-arg of {culprit.path} has no value, so {after.program} drops the first of ours.",
                "Write it as name=true",
            )
    if indexes:
        _require_no_other_value(after, items[indexes[0] :])


def _require_no_other_value(after: Installation, from_ours: Sequence[Item]) -> None:
    ours = our_file(after)
    wanted = _settings_in(after, ours)
    for name in needed_changes(settings_from_flags([item.flag for item in from_ours]), wanted):
        flag = FLAG_OF_FIELD[name]
        for item in reversed(from_ours):
            if item.path != ours and name in settings_from_flags([item.flag]):
                raise _overridden(f"{item.path} sets {flag} after {ours}, and so overrides it.", _move(after, item))


def _move(installation: Installation, item: Item) -> str:
    """To remove it instead would lose the rest of a reservation, or leave `static` with none."""
    remedy = f"Move {json.dumps(item.text)} from there to the list `kubelet-arg` in {installation.main_file}"
    if item.path in installation.files:
        return remedy
    return f"{remedy}. Take it out of the install script's arguments too, since that writes the unit anew"


def _overridden(message: str, remedy: str) -> CpuManagerError:
    return CpuManagerError(message, f"{remedy}, and run again.", OVERRIDDEN)
