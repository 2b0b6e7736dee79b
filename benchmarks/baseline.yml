---
# What people write without the collection.
- name: Switch to the static policy
  hosts: workers
  serial: "{{ baseline_serial }}"
  gather_facts: false
  vars:
    node_name: "{{ baseline_node_names[inventory_hostname] }}"
  module_defaults:
    kubernetes.core.k8s_drain: &cluster
      kubeconfig: "{{ baseline_kubeconfig }}"
      name: "{{ node_name }}"
    kubernetes.core.k8s_info: *cluster
  tasks:
    - name: Drain
      kubernetes.core.k8s_drain:
        state: drain
        delete_options: {ignore_daemonsets: true, wait_timeout: 300}
      delegate_to: localhost

    - name: Stop the kubelet
      ansible.builtin.systemd_service: {name: kubelet, state: stopped}

    - name: Set the policy
      ansible.builtin.lineinfile:
        path: /var/lib/kubelet/config.yaml
        regexp: "^cpuManagerPolicy:"
        line: "cpuManagerPolicy: static"

    - name: Reserve a CPU
      ansible.builtin.lineinfile:
        path: /var/lib/kubelet/config.yaml
        regexp: "^reservedSystemCPUs:"
        line: 'reservedSystemCPUs: "0"'

    - name: Remove the state
      ansible.builtin.file: {path: /var/lib/kubelet/cpu_manager_state, state: absent}

    - name: Start the kubelet
      ansible.builtin.systemd_service: {name: kubelet, state: started}

    - name: Wait for Ready
      kubernetes.core.k8s_info:
        kind: Node
        wait: true
        wait_condition: {type: Ready, status: "True"}
      delegate_to: localhost

    - name: Uncordon
      kubernetes.core.k8s_drain:
        state: uncordon
      delegate_to: localhost
