---
# Cordon all hosts of the batch, then drain them together.
- name: Cordon and drain the wave
  nodeops.cpu_manager._cluster_step:
    step: drain
  run_once: true
