---
node_defaults: {topology: 1x4x2}
nodes:
  - name: w1
    files:
      /etc/default/kubelet: |
        CLOUD_TOKEN=planted-token-5f1e2d
        KUBELET_EXTRA_ARGS=
  - {name: w2, kubelet: 1.32.2}
  - name: hybrid  # two cores with two threads, and four with one
    topology: [[0, 0, 0, 0], [1, 0, 0, 0], [2, 0, 1, 0], [3, 0, 1, 0], [4, 0, 2, 0], [5, 0, 3, 0], [6, 0, 4, 0], [7, 0, 5, 0]]
vars: {cpu_manager_hosts: w1, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 1}
slow: true  # tests/sequencing/test_moving_world.py has these cases in memory
