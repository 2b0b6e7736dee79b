# Kubelet für die Worker
kind: NodeConfig
apiVersion: v1
masterClientConnectionOverrides:
  token: planted-token
kubeletArguments:
  cpu-manager-policy: [none]
  feature-gates:
  - RotateKubeletServerCertificate=true
  kube-reserved:
  - memory=1Gi
  max-pods:
  - "180"
volumeDirectory: /var/lib/origin/openshift.local.volumes
