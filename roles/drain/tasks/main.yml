---
# Cordon and drain the current host, if the preflight found that it must change.
- name: Cordon and drain
  nodeops.cpu_manager._cluster_step:
    step: drain
