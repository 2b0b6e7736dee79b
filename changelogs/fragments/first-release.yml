---
release_summary: >-
  The first release. It changes, audits, repairs and rolls back the kubelet's CPU manager settings on kubeadm,
  Kubespray, RKE1, RKE2, K3s and OpenShift.
