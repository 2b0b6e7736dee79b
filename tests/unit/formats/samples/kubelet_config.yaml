# Kubelet für die Worker
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous:
    enabled: false
clusterDNS:
- 10.96.0.10
cpuManagerPolicy: none  # the default
kubeReserved:
  memory: 1Gi
featureGates: {RotateKubeletServerCertificate: true}
staticPodURLHeader:
  Authorization: ["Bearer planted-token"]
