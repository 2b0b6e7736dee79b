---
# The test adds its nodes: a pair for each layout that it plays on.
vars:
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
  cpu_manager_verify_timeout: 20
  cpu_manager_drain_timeout: 20
  cpu_manager_start_timeout: 60
  cpu_manager_reconnect_timeout: 20
