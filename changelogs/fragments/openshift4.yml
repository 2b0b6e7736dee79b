---
minor_changes:
  - OpenShift 4 - where a PerformanceProfile owns the settings, ``rollout``, ``rollback`` and ``openshift_kubelet_config``
    patch the profile. The role ``cpu-manager-openshift4`` has ``get`` and ``patch`` on ``performanceprofiles`` for that.
  - OpenShift 4 - the plan warns if the operator's drain can move a pinned pod to a node that may not pin it.
  - OpenShift 4 - ``rollback`` goes on around nodes that are down if the pool's ``maxUnavailable`` leaves room, and is
    refused at once if it does not.
  - OpenShift 4 - the role ``cpu-manager-openshift4`` reads ``machineconfigurations``. Without that right, node disruption
    policies go unchecked, with a warning.
  - MicroShift and hosted control planes are recognised, and refused with the place to make the change.
bugfixes:
  - OpenShift 4 - a change is refused before any write if a third role, a later sizing file or a kubelet drop-in would
    override it, if two custom pools select a node, or if a node disruption policy would replace the reboot.
  - OpenShift 4 - a pool that inherits a change is no longer taken as shielded by a KubeletConfig that loses the merge.
  - OpenShift 4 - ARO's ``aro-limits`` is carried over into a KubeletConfig of ours. An edit was undone, with more reboots.
  - OpenShift 4 - a node that is short of disk or without network counts as unavailable, as it does to the operator.
