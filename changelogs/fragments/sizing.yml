---
minor_changes:
  - "``cpu_manager_profile`` (``pinned`` or ``numa``) chooses the policies, feature gates and reservations for each node. ``cpu_manager_reserved_cores_per_numa`` and ``cpu_manager_reserved_memory: auto`` work out one reservation each. The plan gives the reason for every value."
  - The warning ``host_exceeds_reservation`` says when the host's own services use more CPU than is reserved for them.
  - The AWX example's surveys for ``rollout`` and ``audit`` ask for the profile.
bugfixes:
  - "``cpuManagerReconcilePeriod: 0s``, which kubeadm writes, is read and reported as the ``10s`` that it stands for. Asking for ``10s`` no longer restarts such a kubelet, and asking for ``0s`` no longer fails verification."
