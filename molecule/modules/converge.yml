---
- name: Use the node role in a play of one's own
  hosts: w1
  serial: 1
  gather_facts: false
  roles:
    - role: nodeops.cpu_manager.node
      cpu_manager_policy: " Static"
      cpu_manager_policy_options: {full-pcpus-only: true}
      cpu_manager_kube_reserved: {cpu: 2}
