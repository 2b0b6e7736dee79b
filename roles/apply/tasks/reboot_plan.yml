---
# Refuse settings that a reboot cannot carry, because a platform owns them.
- name: Check that the settings are ours to write
  nodeops.cpu_manager._cluster_step:
    step: reboot.check_plan
  run_once: true
