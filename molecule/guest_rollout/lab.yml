---
guest: true
nodes:
  - {name: guest, guest: true}
  - {name: spare, topology: 1x2x2, groups: [others]}
vars:
  cpu_manager_hosts: workers
  cpu_manager_start_timeout: 600
  cpu_manager_verify_timeout: 600
  cpu_manager_allow_reboot: true
