---
# The cluster of docs/walk-through.md. Its control plane is its own, so that no other site's nodes are in the output.
kubernetes: 1.34.3
node_defaults: {topology: 1x4x2}
nodes: [w1, w2, w3]
vars: {cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
roles: [cpu-manager-kubelet-config]
