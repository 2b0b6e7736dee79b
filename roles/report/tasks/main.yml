---
# Print the report, write it as JSON and HTML, and fail if a playbook of ours has halted.
- name: Report
  nodeops.cpu_manager._step:
    step: steps.report.report
  run_once: true

- name: Give the result
  nodeops.cpu_manager._step:
    step: steps.report.conclude
