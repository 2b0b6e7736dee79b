---
node_defaults: {topology: 1x2x2}
nodes:
  - name: rke2
    layout: rke2
    files:
      /etc/rancher/rke2/config.yaml: |
        # Joined by hand.
        server: https://server.invalid:9345
        token: &token planted-token-9c4b7a   # not to be shown
        agent-token: *token
        kubelet-arg:
        - "max-pods=90"    # small nodes
        - system-reserved=cpu=100m
  - name: rancher
    layout: rke2
    kubelet: 1.29.4
    flags: [max-pods=80, feature-gates=KubeletInUserNamespace=true]
    layout_options: {rancher: {token: planted-token-9c4b7a}}
  - name: k3s
    layout: k3s
    flags: [max-pods=70]
    files:
      /etc/systemd/system/k3s-agent.service.env: |
        K3S_TOKEN='planted-token-9c4b7a'
      /etc/rancher/k3s/config.yaml: |
        kubelet-arg: config=/etc/rancher/k3s/kubelet.yaml
      /etc/rancher/k3s/kubelet.yaml:
        apiVersion: kubelet.config.k8s.io/v1beta1
        kind: KubeletConfiguration
        kubeReserved: {memory: 100Mi}
  - {name: microk8s, layout: microk8s, groups: [others]}
  - {name: k0s, layout: k0s, groups: [others]}
  - {name: eks, layout: eks, groups: [others]}
workloads:
  - deployment: {name: web, replicas: 3, cpu: 100m}
vars:
  cpu_manager_hosts: workers
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
roles: [cpu-manager-kubelet-config]
