---
# Write the settings, stop the kubelet, run the user's tasks, reboot, and see that the kubelet starts.
- name: Keep the lock through the reboot
  nodeops.cpu_manager._cluster_step:
    step: reboot.hold_lock
  run_once: true

- name: Stop the kubelet and move its state aside
  nodeops.cpu_manager._step:
    step: reboot.stop
  register: nodeops_cpu_manager_stop

- name: Prepare and reboot
  when: nodeops_cpu_manager_stop.stopped | default(false)
  block:
    # Only both keywords together send a host that cannot be reached to `rescue`.
    - name: Run your tasks
      ansible.builtin.include_tasks:
        file: "{{ nodeops_cpu_manager_stop.tasks }}"
        apply:
          ignore_unreachable: true
          any_errors_fatal: true
      when: nodeops_cpu_manager_stop.tasks | length > 0

    - name: Check the lock and the cordon again
      nodeops.cpu_manager._step:
        step: reboot.confirm
      register: nodeops_cpu_manager_confirm

    # The next step judges the outcome, by the boot id.
    - name: Reboot
      ansible.builtin.reboot:
        reboot_command: reboot
        reboot_timeout: "{{ nodeops_cpu_manager_stop.timeout }}"
      when: nodeops_cpu_manager_confirm.confirmed | default(false)
      register: nodeops_cpu_manager_reboot
      ignore_errors: true
      ignore_unreachable: true
  rescue:
    - name: Start the kubelet again
      nodeops.cpu_manager._step:
        step: reboot.give_up

- name: Keep the hosts in the play, for the report
  ansible.builtin.meta: clear_host_errors
  when: lookup('nodeops.cpu_manager.run', 'halted')

- name: Read the node again, and repair its state if need be
  nodeops.cpu_manager._step:
    step: reboot.resume
    options:
      said: "{{ nodeops_cpu_manager_reboot.msg | default('') }}"

- name: Record the reboot on the Node
  nodeops.cpu_manager._cluster_step:
    step: reboot.remember
  run_once: true
