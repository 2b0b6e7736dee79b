---
node_defaults:
  layout: openshift4
  topology: 1x1x2
  labels: {node-role.kubernetes.io/worker: ""}
nodes:
  - w1
  - w2
  - w3
  - {name: m1, topology: 2x2x2, groups: [masters], labels: {node-role.kubernetes.io/master: ""}}
vars:
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
roles: [cpu-manager-openshift4]
