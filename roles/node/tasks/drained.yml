---
# Change the current host, which the caller has drained. Never cordons or uncordons; a stopped kubelet stays stopped.
- name: Predict
  ansible.builtin.import_role:
    name: nodeops.cpu_manager.preflight
    tasks_from: survey
    rolespec_validate: false

- name: Fetch the kubeconfig
  nodeops.cpu_manager._step:
    step: steps.kubeconfig.fetch
  delegate_to: "{{ cpu_manager_kubeconfig_host | default('', true) | trim or inventory_hostname }}"
  when: cpu_manager_kubeconfig_host | default('', true) | trim | length > 0

- name: Check that the node is drained
  nodeops.cpu_manager._cluster_step:
    step: steps.upgrade.admit

- name: Change the node
  block:
    - name: Change the kubelet
      nodeops.cpu_manager._step:
        step: steps.upgrade.apply

    - name: Verify the kubelet and its pods
      nodeops.cpu_manager._cluster_step:
        step: steps.verify.verify

    - name: Verify the process and the pinned CPUs
      nodeops.cpu_manager._step:
        step: steps.apply.inspect
  rescue:
    - name: Roll back if need be
      nodeops.cpu_manager._step:
        step: steps.apply.inspect
      ignore_errors: true  # noqa: ignore-errors

    - name: Fail
      nodeops.cpu_manager._cluster_step:
        step: steps.verify.release_and_fail
