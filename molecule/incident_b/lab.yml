---
node_defaults: {layout: rke1, kubelet: 1.31.4}
nodes:
  - name: cp1
    groups: [controlplane]
    topology: 1x2x2
    layout_options:
      prefix_path: /opt/rke
      extra_args: {v: "1"}
      extra_env: [CLOUD_TOKEN=planted-in-env-77ab]
  - name: w1
    topology: 1x4x2
    layout_options:
      external_aws: true
      extra_args: {v: "1"}
      extra_env: [CLOUD_TOKEN=planted-in-env-77ab]
workloads:
  - deployment: {name: web, replicas: 2, cpu: 100m}
vars:
  cpu_manager_hosts: controlplane:workers
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
needs: {controllers: ["2.16"], pythons: ["2.7"]}
