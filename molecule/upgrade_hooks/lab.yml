---
# The tests add the OpenShift 3 nodes, which need their node group first.
nodes:
  - {name: k1, kubelet: 1.31.4, topology: 1x4x1, layout_options: {restart_seconds: 2}, groups: [kube_node]}
  - {name: master, layout: no_kubelet, python: "2.7", groups: [oo_first_master]}
vars:
  cpu_manager_stable_seconds: 1
roles: [cpu-manager-openshift3]
needs: {controllers: ["2.6", "2.9", "2.16"], kubelets: [1.21.2]}
