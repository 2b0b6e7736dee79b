---
# Read the current host, predict its kubelet, and check that its drain can finish.
- name: Read the node and predict its kubelet
  nodeops.cpu_manager._step:
    step: survey

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: fetch_kubeconfig
  delegate_to: "{{ cpu_manager_kubeconfig_host | default('', true) | trim or inventory_hostname }}"
  when: cpu_manager_kubeconfig_host | default('', true) | trim | length > 0

- name: Check the cluster
  nodeops.cpu_manager._cluster_step:
    step: plan
