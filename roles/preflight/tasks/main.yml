---
# Read every host of the play, predict its kubelet, and check that all drains can finish.
- name: Read the node and predict its kubelet
  nodeops.cpu_manager._step:
    step: survey
  register: nodeops_cpu_manager_survey

# Ansible ends the whole playbook at a task that it cannot parse, so that must not wait until a node is cordoned.
- name: Parse your hooks without running them
  ansible.builtin.include_tasks:
    file: "{{ nodeops_cpu_manager_file }}"
    apply:
      tags: [never]
      when: false
  loop: "{{ query('nodeops.cpu_manager.run', 'hook_files') }}"
  loop_control:
    loop_var: nodeops_cpu_manager_file
  run_once: true

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: fetch_kubeconfig
  delegate_to: "{{ nodeops_cpu_manager_survey.kubeconfig_host | default(inventory_hostname) }}"
  when: nodeops_cpu_manager_survey.kubeconfig_host is defined
  run_once: true

- name: Check the cluster and plan the waves
  nodeops.cpu_manager._cluster_step:
    step: plan
  run_once: true
