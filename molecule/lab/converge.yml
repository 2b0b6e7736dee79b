---
- name: Reach every node as the login user, and become root
  hosts: all
  gather_facts: false
  tasks:
    - name: Leave a file that only root can write
      ansible.builtin.copy:
        dest: /etc/converged
        content: "{{ inventory_hostname }}"
        mode: "0600"
