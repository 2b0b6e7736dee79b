---
# Remove the records of a reboot from the Nodes, once every node is done.
- name: Close the round of reboots
  nodeops.cpu_manager._cluster_step:
    step: reboot.forget
  run_once: true
