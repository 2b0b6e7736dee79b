"""Resolving the target. Ansible passes over a term that matches nothing; we do not."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.parsing.dataloader import DataLoader

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.wording import nearest
from .._fleet.context import Context
from .._fleet.variables import PREFIX

BAD_TARGET = Code("bad_target", "error", "The target is missing, or a part of it matches no host.")


def resolve_targets(
    pattern: str | None, groups: Mapping[str, Sequence[str]], within: Collection[str], variable: str = "hosts"
) -> list[str]:
    """`within` is what --limit leaves, or the target."""
    if not pattern:
        raise CpuManagerError(
            "No target is given, and there is no default.",
            "Name the hosts with -e cpu_manager_hosts=workers, or on OpenShift 4 the pool with cpu_manager_pool.",
            BAD_TARGET,
        )
    inventory = InventoryManager(DataLoader(), parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group=group)

    for term in split_host_pattern(pattern):
        name = term.lstrip("!&")
        # A group that exists may well be empty, as `masters` is in an inventory of workers.
        if name not in groups and not _hosts(inventory, name):
            meant = nearest(name, [*groups, *groups.get("all", ())])
            raise CpuManagerError(
                f'"{name}" in {PREFIX}{variable} matches no host or group of the inventory.',
                f"Did you mean {meant}?" if meant else "Check its spelling and the inventory (-i).",
                BAD_TARGET,
            )
    targets = [host for host in _hosts(inventory, pattern) if host in within]
    if not targets:
        raise CpuManagerError(
            f'{PREFIX}{variable} "{pattern}" leaves no host.',
            "Check the pattern, the target and any --limit.",
            BAD_TARGET,
        )
    return targets


def speak_for_target(context: Context) -> None:
    """For an operation that visits no host. If there is a target, its variables say which cluster is meant."""
    within, groups = set(context.task.variable("ansible_play_hosts_all")), context.task.variable("groups")
    with suppress(CpuManagerError):  # another controller may lack the inventory
        context.update_run(first_host=resolve_targets(context.variables.hosts, groups, within)[0])


def _hosts(inventory: InventoryManager, pattern: str) -> list[str]:
    try:
        return [str(host.name) for host in inventory.get_hosts(pattern)]
    except (AnsibleError, IndexError):
        return []
