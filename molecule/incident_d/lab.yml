---
node_defaults:
  topology: 1x1x2
  config: {systemReserved: {cpu: 500m}}
  labels: {node-role.kubernetes.io/worker: ""}
nodes:
  - w1
  - w2
  - w3
  - {name: master, topology: 1x2x2, groups: [masters], labels: {node-role.kubernetes.io/master: ""}}
vars: {cpu_manager_hosts: workers, cpu_manager_smt: "off", cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
