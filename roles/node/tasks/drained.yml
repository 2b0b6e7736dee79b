---
# Change the current host, which the caller has drained. Never cordons or uncordons; a stopped kubelet stays stopped.
- name: Predict
  ansible.builtin.import_role:
    name: nodeops.cpu_manager.preflight
    tasks_from: survey
    rolespec_validate: false

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: fetch_kubeconfig
  delegate_to: "{{ nodeops_cpu_manager_survey.kubeconfig_host | default(inventory_hostname) }}"
  when: nodeops_cpu_manager_survey.kubeconfig_host is defined

- name: Check that the node is drained
  nodeops.cpu_manager._cluster_step:
    step: upgrade.admit

- name: Change the node
  block:
    - name: Change the kubelet
      nodeops.cpu_manager._step:
        step: upgrade.apply

    - name: Verify the kubelet and its pods
      nodeops.cpu_manager._cluster_step:
        step: verify

    - name: Verify the process and the pinned CPUs
      nodeops.cpu_manager._step:
        step: inspect
  rescue:
    - name: Roll back if need be
      nodeops.cpu_manager._step:
        step: inspect
      ignore_errors: true  # noqa: ignore-errors

    - name: Fail
      nodeops.cpu_manager._cluster_step:
        step: release_and_fail
