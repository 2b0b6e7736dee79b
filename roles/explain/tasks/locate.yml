---
# Find the pods and workloads to explain, and the hosts that must be read for them.
- name: See where the kubeconfig is
  nodeops.cpu_manager._step:
    step: survey
  register: nodeops_cpu_manager_survey

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: fetch_kubeconfig
  delegate_to: "{{ nodeops_cpu_manager_survey.kubeconfig_host | default(inventory_hostname) }}"
  when: nodeops_cpu_manager_survey.kubeconfig_host is defined
  run_once: true

- name: Find the pods and their nodes
  nodeops.cpu_manager._cluster_step:
    step: explain.locate
  run_once: true
