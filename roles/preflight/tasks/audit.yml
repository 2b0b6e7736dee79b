---
# Read every host of the play, and compare it with the cluster if there is one to ask.
- name: Read the node and predict its kubelet
  nodeops.cpu_manager._step:
    step: survey
  register: nodeops_cpu_manager_survey

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: fetch_kubeconfig
  delegate_to: "{{ nodeops_cpu_manager_survey.kubeconfig_host | default(inventory_hostname) }}"
  when: nodeops_cpu_manager_survey.kubeconfig_host is defined
  run_once: true

- name: Compare with the cluster
  nodeops.cpu_manager._cluster_step:
    step: audit
  run_once: true
