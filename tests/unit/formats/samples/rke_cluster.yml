# Kubelet für die Worker
nodes:
  - address: 192.0.2.10
    role: [controlplane, etcd, worker]
private_registries:
  - password: planted-token
services:
  kubelet:
    extra_args:
      max-pods: 180
      cpu-manager-policy: none
      kube-reserved: memory=1Gi
      feature-gates: "RotateKubeletServerCertificate=true"
addons: |-
  ---
  kind: Namespace
