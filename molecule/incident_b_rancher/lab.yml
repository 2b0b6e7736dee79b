---
node_defaults: {layout: rke1, kubelet: 1.31.4, topology: 1x2x2}
nodes:
  - name: cp1
    groups: [controlplane]
    layout_options: {rancher: controlplane, extra_args: {v: "1"}, extra_env: [CLOUD_TOKEN=planted-in-env-77ab]}
  - name: w1
    layout_options: {rancher: worker, extra_args: {v: "1"}, extra_env: [CLOUD_TOKEN=planted-in-env-77ab]}
workloads:
  - deployment: {name: web, replicas: 2, cpu: 100m}
alone: true  # every Node of the cluster must be targeted
vars:
  cpu_manager_hosts: controlplane:workers
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
roles: [cpu-manager-rancher]
needs: {controllers: ["2.16"], pythons: ["2.7"]}
