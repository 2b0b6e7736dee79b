---
# Prove the current host's kubelet and pods, then undo our cordon.
- name: Verify the kubelet and its pods
  nodeops.cpu_manager._cluster_step:
    step: steps.verify.verify

- name: Verify the process and the pinned CPUs
  nodeops.cpu_manager._step:
    step: steps.apply.inspect

- name: Uncordon and wait for the displaced pods
  nodeops.cpu_manager._cluster_step:
    step: steps.verify.release
