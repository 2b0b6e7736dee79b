---
# Prove the kubelets and pods of the whole batch, then undo our cordons.
- name: Verify the kubelet and its pods
  nodeops.cpu_manager._cluster_step:
    step: steps.verify.verify
  run_once: true

- name: Verify the process and the pinned CPUs
  nodeops.cpu_manager._step:
    step: steps.apply.inspect

- name: Uncordon and wait for the displaced pods
  nodeops.cpu_manager._cluster_step:
    step: steps.verify.release
  run_once: true
