---
minor_changes:
  - pin_verdict filter - predicts for pods in their order of arrival whether a kubelet admits each, its reason if not,
    and the exact CPUs of each container.
bugfixes:
  - Cores that have the same id on different NUMA nodes of one socket are no longer taken for one core.
