---
node_defaults: {topology: 1x2x1}
nodes:
  - w1
  - {name: bare, layout: no_kubelet, groups: [others]}
vars: {cpu_manager_hosts: workers}
