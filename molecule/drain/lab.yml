---
nodes:
  - w1
  - {name: w2, kubelet: 1.22.4, config: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}}
workloads:
  - daemon_set: {name: agent}
roles: [cpu-manager-clear-completed, cpu-manager-recreate-rejected, cpu-manager-probe]
