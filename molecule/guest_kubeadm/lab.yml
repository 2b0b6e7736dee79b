---
guest: true
nodes:
  - {name: cp, guest: true, layout: for_kubeadm}
vars:
  cpu_manager_hosts: workers
  cpu_manager_lock_namespace: kube-system
  cpu_manager_start_timeout: 600
  cpu_manager_verify_timeout: 900
  cpu_manager_allow_reboot: true
