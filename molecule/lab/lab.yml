---
# The lab's test of itself.
nodes:
  - name: w1
    topology: 2x4x2
    config: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}
    layout_options: {restart_seconds: 1}
  - {name: w2, layout: kubespray, kubelet: 1.29.4, python: "3.13"}
  - {name: w3, layout: plain, labels: {topology.kubernetes.io/zone: b}}
  - {name: bare, layout: no_kubelet, groups: [others]}
workloads:
  - deployment: {name: web, replicas: 2, prefer: w3}
  - budget: {name: web, min_available: 1}
  - daemon_set: {name: agent}
  - stateful_set: {name: db, cpu: 2, guaranteed: true, node: w1}
