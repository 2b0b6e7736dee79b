---
guest: true
nodes:
  - {name: guest, guest: true}
vars:
  cpu_manager_hosts: workers
  cpu_manager_start_timeout: 600
  cpu_manager_verify_timeout: 600
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
