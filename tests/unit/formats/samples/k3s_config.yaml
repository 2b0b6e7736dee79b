# Kubelet für die Worker
token: planted-token
kubelet-arg:
  - "max-pods=180"  # dense nodes
  - "cpu-manager-policy=none"
  - "kube-reserved=memory=1Gi"
  - "feature-gates=RotateKubeletServerCertificate=true"
node-label: [tier=batch]
