---
cpu_manager_policy: static
cpu_manager_reserved_cores: 2
cpu_manager_policy_options:
  full-pcpus-only: true
cpu_manager_settings:
  topologyManagerPolicy: single-numa-node
cpu_manager_isolate: true
