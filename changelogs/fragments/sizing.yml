---
minor_changes:
  - "``cpu_manager_profile`` (``pinned`` or ``numa``) chooses the policies, feature gates and reservations for each
    node. ``cpu_manager_reserved_cores_per_numa`` and ``cpu_manager_reserved_memory: auto`` work out one reservation
    each. The plan gives the reason for every value."
  - The warning ``host_exceeds_reservation`` says when the host's own services use more CPU than is reserved for them.
  - The AWX example's surveys for ``rollout`` and ``audit`` ask for the profile.
bugfixes:
  - "``cpuManagerReconcilePeriod: 0s``, which kubeadm writes, is read and reported as the ``10s`` that it stands for.
    Asking for ``10s`` no longer restarts such a kubelet, and ``0s`` can be asked for."
  - Under the Static memory manager, reserved memory with a part of a byte, such as ``0.3Gi``, is predicted to stop the
    kubelet.
  - An amount such as ``1.5Gi`` in ``reservedMemory`` is written as ``1536Mi``, since it stopped the kubelet.
