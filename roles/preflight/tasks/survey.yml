---
# Read the current host and predict its kubelet, without the API server.
- name: Read the node and predict its kubelet
  nodeops.cpu_manager._step:
    step: survey
  register: nodeops_cpu_manager_survey
