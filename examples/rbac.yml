---
# What the collection needs from the API server. `kubectl apply -f rbac.yml` gives the service account
# cpu-manager/cpu-manager enough for every playbook with its defaults. The roles at the end are not bound:
#
#   kubectl create clusterrolebinding ROLE --clusterrole ROLE --serviceaccount cpu-manager:cpu-manager
#
# A role with the annotation bind-in is needed in that namespace only:
#
#   kubectl create rolebinding ROLE --clusterrole ROLE --serviceaccount cpu-manager:cpu-manager --namespace NAMESPACE
apiVersion: v1
kind: Namespace
metadata: {name: cpu-manager}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cpu-manager, namespace: cpu-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cpu-manager}
rules:
  # Cordon, drain and cpu_manager_node_label.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # The capacity check, what became of the pods, and `explain`.
  - {apiGroups: [""], resources: [pods, events, namespaces, persistentvolumes, persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  # Without these two, nodes whose pods have a generic ephemeral volume or a RuntimeClass may go one in a wave.
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  # Without these, a cluster of 3,000 pods or more is listed again before every wave.
  - {apiGroups: [""], resources: [nodes, pods, namespaces, persistentvolumes, persistentvolumeclaims], verbs: [watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  # kubeadm: compare nodes with the cluster's kubelet configuration.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubelet-config], verbs: [get]}
  # The kubelet's /configz and /pods. This opens its whole API, commands in containers included.
  # Without it, the checks `configuration`, `static_pods` and `runtime` are reported as not checked.
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cpu-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cpu-manager}
subjects:
  - {kind: ServiceAccount, name: cpu-manager, namespace: cpu-manager}
---
# Events on the Nodes, which Kubernetes keeps in `default`. Without this, the report warns that they are missing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cpu-manager-events, namespace: default}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cpu-manager-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cpu-manager-events}
subjects:
  - {kind: ServiceAccount, name: cpu-manager, namespace: cpu-manager}
---
# The rollout's lock, in cpu_manager_lock_namespace. RBAC cannot limit `create` by name.
# The `stop` playbook needs nothing but `get` and `update` on it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: cpu-manager-lock, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cpu-manager-rollout-lock], verbs: [get, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cpu-manager-lock, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cpu-manager-lock}
subjects:
  - {kind: ServiceAccount, name: cpu-manager, namespace: cpu-manager}
---
# Opt-in: cpu_manager_clear_completed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cpu-manager-clear-completed}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
---
# Opt-in: cpu_manager_recreate_rejected. A Secret holds each pod's definition meanwhile.
# Bound for the whole cluster this is as good as admin, so bind it only in the namespaces that need it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cpu-manager-recreate-rejected}
rules:
  - {apiGroups: [""], resources: [pods, secrets], verbs: [get, create, delete]}
---
# Opt-in: cpu_manager_probe_image, in cpu_manager_probe_namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpu-manager-probe
  annotations: {cpu-manager.nodeops/bind-in: default}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, create, delete]}
---
# k0s, and kubeadm before 1.24: the cluster's kubelet configuration has a version in its name.
# Without it, the report says that this was not checked.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpu-manager-kubelet-config
  annotations: {cpu-manager.nodeops/bind-in: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
# OpenShift 3: node groups.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cpu-manager-openshift3
  annotations: {cpu-manager.nodeops/bind-in: openshift-node}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create]}
---
# OpenShift 4.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cpu-manager-openshift4}
rules:
  - {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigpools], verbs: [get, list, patch]}
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [kubeletconfigs]
    verbs: [get, list, create, update, delete]
  # Rendered MachineConfigs hold the pull secret.
  - {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigs], verbs: [get, create, delete]}
  - {apiGroups: [config.openshift.io], resources: [infrastructures], verbs: [get]}
  # Where a PerformanceProfile owns the settings.
  - {apiGroups: [performance.openshift.io], resources: [performanceprofiles], verbs: [get, patch]}
  # Node disruption policies, which can replace the reboot.
  - {apiGroups: [operator.openshift.io], resources: [machineconfigurations], verbs: [get]}
  # The control plane's static pods.
  - apiGroups: [operator.openshift.io]
    resources: [etcds, kubeapiservers, kubecontrollermanagers, kubeschedulers]
    verbs: [get]
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
# Rancher: for the user of cpu_manager_rancher_kubeconfig, in the cluster that runs Rancher.
# Add resourceNames to limit it to your cluster's id.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cpu-manager-rancher}
rules:
  - {apiGroups: [management.cattle.io], resources: [clusters], verbs: [get, patch]}
---
# In place of all the others, for someone who only runs `explain`. It changes nothing.
# Without nodes/proxy the kubelet's settings come from its files, and are not known for a node that is not read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cpu-manager-explain}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  # Only for a manifest, or a pod that has no node.
  - {apiGroups: [""], resources: [namespaces, persistentvolumes, persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
