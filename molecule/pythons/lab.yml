---
node_defaults: {topology: 1x2x2}
nodes:
  - name: py27
    python: "2.7"
    kubelet: 1.22.4
    layout_options: {env_file: /etc/sysconfig/kubelet}
    files:
      /etc/sysconfig/kubelet: "# Grüße \U0001F600\nCLOUD_TOKEN=planted-token-5f1e2d\nKUBELET_EXTRA_ARGS=\n"
      /etc/default/kubelet: "KUBELET_EXTRA_ARGS=--cpu-manager-policy=never-read\n"
  - {name: py36, python: "3.6", layout: plain, kubelet: 1.25.3}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
needs: {controllers: ["2.16"]}
