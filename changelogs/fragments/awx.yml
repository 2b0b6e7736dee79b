---
bugfixes:
  - The AWX example's ``setup.yml`` no longer fails at the workflow's first approval.
  - The AWX example's surveys have no defaults, which hid the inventory's settings. Run ``setup.yml`` again to replace them.
  - In an AWX job, a blank ``cpu_manager_*`` extra variable, such as an unanswered survey question, no longer hides the
    inventory's value.
  - An AWX job that runs in the cluster does not evict AWX's task pod, which would end the job (``drain_own_pod``).
