---
# Read the current host, predict its kubelet, and check that its drain can finish.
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
  loop: "{{ nodeops_cpu_manager_survey.hook_files | default([]) }}"
  loop_control:
    loop_var: nodeops_cpu_manager_file

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: fetch_kubeconfig
  delegate_to: "{{ nodeops_cpu_manager_survey.kubeconfig_host | default(inventory_hostname) }}"
  when: nodeops_cpu_manager_survey.kubeconfig_host is defined

- name: Check the cluster
  nodeops.cpu_manager._cluster_step:
    step: plan
