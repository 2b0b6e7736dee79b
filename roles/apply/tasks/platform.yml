---
# Have Rancher or OpenShift 4 make the change, and follow it.
- name: Prepare the node
  nodeops.cpu_manager._step:
    step: platform.prepare

- name: Hand the change to the platform and follow it
  nodeops.cpu_manager._cluster_step:
    step: platform.roll_out
  run_once: true

- name: Check the node
  nodeops.cpu_manager._step:
    step: platform.inspect
