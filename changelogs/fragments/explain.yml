---
minor_changes:
  - The new playbook ``explain`` and the module ``pinning_info`` say whether a pod is pinned, why not, and who else may
    run on its CPUs. They also try a manifest on the cluster before it is applied.
  - The plan of a rollout says which workloads will become pinned, which nearly qualify, and how much shared pool is
    left.
