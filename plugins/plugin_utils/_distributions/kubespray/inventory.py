"""The inventory variables that make Kubespray write given settings. They differ from release to release.

A node does not name its release, but no release installs a kubelet that is newer than itself.
"""

from __future__ import annotations

from typing import Any

from ..._kubelet.effective import KubeletInputs
from ..._kubelet.flags import FLAG_OF_FIELD, flag_values, settings_from_flags
from ..._kubelet.settings import Settings

# With the first kubelet that only releases with that variable install.
_VARIABLE_OF_FIELD = {
    "featureGates": ("kubelet_feature_gates", 24),  # Kubespray 2.20
    "cpuManagerPolicy": ("kubelet_cpu_manager_policy", 27),  # 2.23
    "topologyManagerPolicy": ("kubelet_topology_manager_policy", 27),
    "topologyManagerScope": ("kubelet_topology_manager_scope", 27),
    "cpuManagerPolicyOptions": ("kubelet_cpu_manager_policy_options", 29),  # 2.25
}
_EXTRA_ARGS_FROM = 17  # 2.13
_ONE_RESERVATION_FROM = 31  # 2.27
_PREFIX_OF_RESERVATION = {"kubeReserved": "kube", "systemReserved": "system"}


def inventory_variables(settings: Settings, now: KubeletInputs) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    minor, by_flag = now.version.minor, settings_from_flags(now.flags)
    for name, value in settings.items():
        variable, since = _VARIABLE_OF_FIELD.get(name, ("", 0))
        if name in by_flag or now.config is None or minor < _EXTRA_ARGS_FROM:
            flags = [f"--{FLAG_OF_FIELD[name]}={each}" for each in flag_values(name, value)]
            variables.setdefault("kubelet_custom_flags", []).extend(flags)
        elif variable and minor >= since:
            is_gates = name == "featureGates"
            variables[variable] = [f"{gate}={str(on).lower()}" for gate, on in value.items()] if is_gates else value
        elif prefixes := _prefixes_of_reservation(name, now):
            for prefix in prefixes:
                variables.update({f"{prefix}_{key.replace('-', '_')}_reserved": item for key, item in value.items()})
        else:  # this is written after the reservations, and so outranks them
            variables.setdefault("kubelet_config_extra_args", {})[name] = value
    return variables


def _prefixes_of_reservation(name: str, now: KubeletInputs) -> tuple[str, ...]:
    """Before 2.27 the amounts count only behind a switch that also moves cgroups, and control planes have their own."""
    if name not in _PREFIX_OF_RESERVATION:
        return ()
    prefix, config = _PREFIX_OF_RESERVATION[name], now.config or {}
    # 2.27 also installs the two kubelets before that one, and is the first to write every resource unasked.
    is_spelt_out = all("pid" in (config.get(each) or ()) for each in _PREFIX_OF_RESERVATION)
    has_switch = f"{name}Cgroup" in config
    if now.version.minor >= _ONE_RESERVATION_FROM - (2 if is_spelt_out and not has_switch else 0):
        return (prefix,)
    return (prefix, f"{prefix}_master") if has_switch else ()
