---
# Other sites may have nodes in the cluster, so the drain that a single node goes without is turned off by hand.
nodes:
  - name: sno
    topology: 2x20x2
    kubelet: 1.22.4
    config: {cpuManagerPolicy: static, reservedSystemCPUs: "0,1,40,41"}
vars: {cpu_manager_hosts: workers, cpu_manager_drain: false, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
roles: [cpu-manager-clear-completed, cpu-manager-recreate-rejected]
