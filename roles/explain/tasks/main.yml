---
# Read the hosts that `locate` has found, and work out the answers for the report.
- name: Read the node
  nodeops.cpu_manager._step:
    step: survey

- name: Explain
  nodeops.cpu_manager._cluster_step:
    step: explain.answer
  run_once: true
