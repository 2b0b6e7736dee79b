---
# Stop the kubelet, reset its state if need be, write, start and watch; go back if it fails.
- name: Change and restart the kubelet
  nodeops.cpu_manager._step:
    step: apply
