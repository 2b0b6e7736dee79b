---
# The tests add the nodes, which need their node group first.
vars:
  cpu_manager_hosts: workers
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
roles: [cpu-manager-openshift3]
needs: {controllers: ["2.16"], pythons: ["2.7"], kubelets: [1.21.2]}
