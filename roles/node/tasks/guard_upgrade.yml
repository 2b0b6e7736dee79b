---
# Reset the state only if the kubelet that is about to start would refuse it, and fail if a reset would not help.
- name: Guard the kubelet's next start
  nodeops.cpu_manager._step:
    step: upgrade.guard
