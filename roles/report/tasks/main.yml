---
# Print the report, write it as JSON and HTML, and fail if a playbook of ours has halted.
- name: Report
  nodeops.cpu_manager._step:
    step: report
  run_once: true
  timeout: 0  # whatever has timed out before, it must be told

- name: Give the result
  nodeops.cpu_manager._step:
    step: conclude
