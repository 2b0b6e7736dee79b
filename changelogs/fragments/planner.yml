---
minor_changes:
  - Capacity - what cannot be judged slows only the nodes that it touches. A wave takes at most one of them, where
    before every wave was one node wide.
  - Capacity - required pod affinity, generic ephemeral volumes, comparison operators in tolerations and a node's
    declared features are modelled. To read StorageClasses and RuntimeClasses, apply ``examples/rbac.yml`` again.
  - Capacity - the plan warns when a drain can move a pinned pod to a node without the static policy, and orders the
    waves to avoid that. It also warns when pinned pods can empty the shared pool under ``strict-cpu-reservation``.
  - capacity_info - add the option ``pinned``, and ``strict_cpu_reservation`` in ``changes``.
bugfixes:
  - Capacity - a disruption budget that belongs to an operator gives ``unknown`` and no longer refuses the run.
  - Capacity - pods that stay through a restart are also checked against the node's labels, ``NoExecute`` taints and
    host ports, and a pod with a pending resize is admitted at the size that the kubelet had allocated.
  - Capacity - exclusive CPUs are judged by the admission model, so a plan no longer says ``fits`` where an init
    container, the ``restricted`` policy or the Static memory manager gets a pod rejected.
