---
# Ask the run that holds the cluster's lock to end after its current wave.
- name: Find the way to the cluster
  nodeops.cpu_manager._step:
    step: survey
  register: nodeops_cpu_manager_survey

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: fetch_kubeconfig
  delegate_to: "{{ nodeops_cpu_manager_survey.kubeconfig_host | default(inventory_hostname) }}"
  when: nodeops_cpu_manager_survey.kubeconfig_host is defined

- name: Ask the running rollout to stop
  nodeops.cpu_manager._cluster_step:
    step: stop
