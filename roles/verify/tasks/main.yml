---
# Prove the current host's kubelet and pods, undo our cordon, and prove it again with the pods that come back.
- name: Verify the kubelet and its pods
  nodeops.cpu_manager._cluster_step:
    step: verify

- name: Verify the process and the pinned CPUs
  nodeops.cpu_manager._step:
    step: inspect

- name: Uncordon and wait for the displaced pods
  nodeops.cpu_manager._cluster_step:
    step: uncordon

- name: Verify the node again, now that it takes pods
  nodeops.cpu_manager._step:
    step: recheck

- name: Release the node, or cordon it again
  nodeops.cpu_manager._cluster_step:
    step: release
