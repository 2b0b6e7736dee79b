---
long: true
nodes:
  - {name: cp, topology: 1x2x2, layout: for_kubeadm}
vars:
  cpu_manager_hosts: workers
  cpu_manager_lock_namespace: kube-system
  cpu_manager_allow_reboot: true
