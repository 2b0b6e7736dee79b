---
# Read every host of the play, and compare it with the cluster if there is one to ask.
- name: Read the node and predict its kubelet
  nodeops.cpu_manager._step:
    step: steps.survey.survey

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: steps.kubeconfig.fetch
  delegate_to: "{{ cpu_manager_kubeconfig_host | default('', true) | trim or inventory_hostname }}"
  when: cpu_manager_kubeconfig_host | default('', true) | trim | length > 0
  run_once: true

- name: Compare with the cluster
  nodeops.cpu_manager._cluster_step:
    step: steps.plan.audit
  run_once: true
