---
# Stand-in for the node upgrade of openshift-ansible release-3.11 (9ad1cd9f2), without the packages. It follows
# playbooks/common/openshift-cluster/upgrades/upgrade_nodes.yml and roles/openshift_node/tasks/upgrade.yml.
# Ansible 2.6 knows modules only by their short names.
- name: Drain and upgrade nodes
  hosts: o1:o2  # with `serial`, Ansible 2.6 keeps only the order of the pattern
  serial: 1
  max_fail_percentage: 0
  gather_facts: false
  vars:
    l_kubelet_node_name: "{{ lab_site }}-{{ inventory_hostname | upper }}"
    oc: kubectl --kubeconfig={{ lab_kubeconfig }}
    openshift:
      common:
        config_base: /etc/origin
  tasks:
    - name: Drain, and ignore a failure as a drain with a timeout does  # noqa: fqcn[action-core]
      command: "{{ oc }} drain {{ l_kubelet_node_name | lower }} --force --timeout={{ drain_timeout }}"
      delegate_to: localhost
      changed_when: false
      failed_when: false

    - name: Stop the node  # noqa: fqcn[action-core] command-instead-of-module
      command: systemctl stop origin-node
      changed_when: false

    - name: Run node_config_hook  # noqa: fqcn[action-core]
      include_tasks: "{{ node_config_hook }}"
      when: node_config_hook is defined

    - name: Start the node, which must still be stopped  # noqa: fqcn[action-core]
      shell: "! pgrep -x kubelet && systemctl start origin-node"
      changed_when: false

    - name: Run openshift_node_upgrade_hook  # noqa: fqcn[action-core]
      include_tasks: "{{ openshift_node_upgrade_hook }}"
      when: openshift_node_upgrade_hook is defined

    - name: Uncordon  # noqa: fqcn[action-core]
      command: "{{ oc }} uncordon {{ l_kubelet_node_name | lower }}"
      delegate_to: localhost
      changed_when: false
