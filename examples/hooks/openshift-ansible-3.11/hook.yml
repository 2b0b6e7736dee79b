---
# For openshift_node_upgrade_hook or node_config_hook. Keep bridge.py beside this file; see docs/upgrades.md.
# This runs in Ansible 2.6 to 2.9 on Python 2, which cannot load the collection, so short module names are used.
- name: Collect the settings and this host's connection  # noqa: fqcn[action-core]
  # Not delegated: only here does Ansible fill in what its command line says about this host.
  set_fact:
    nodeops_request:
      host: "{{ inventory_hostname }}"
      node_name: "{{ l_kubelet_node_name | default('') | lower }}"
      ansible_playbook: "{{ nodeops_ansible_playbook | default('/opt/nodeops/bin/ansible-playbook') }}"
      directory: "{{ lookup('env', 'PWD') }}"
      check: "{{ ansible_check_mode }}"
      diff: "{{ ansible_diff_mode }}"
      # As text, which is how these releases decrypt a value from the vault. Ansible makes a map of it again.
      variables: >-
        {{ dict(nodeops_settings | zip(query('vars', *nodeops_settings))) |
           combine(dict(nodeops_connection | zip(query('vars', default='nodeops-unset', *nodeops_connection)))) }}
      configured:
        ansible_become_method: "{{ lookup('config', 'DEFAULT_BECOME_METHOD') }}"
        ansible_control_path_dir: "{{ lookup('config', 'ANSIBLE_SSH_CONTROL_PATH_DIR') }}"
        ansible_host_key_checking: "{{ lookup('config', 'HOST_KEY_CHECKING') }}"
        ansible_ssh_args: "{{ lookup('config', 'ANSIBLE_SSH_ARGS') }}"
  vars:
    nodeops_settings: "{{ vars.keys() | select('match', 'cpu_manager_') | list }}"
    # Asked for by name: `vars` lacks those that come from the command line.
    nodeops_connection:
      - ansible_connection
      - ansible_host
      - ansible_port
      - ansible_user
      - ansible_password
      - ansible_private_key_file
      - ansible_timeout
      - ansible_pipelining
      - ansible_python_interpreter
      - ansible_remote_tmp
      - ansible_host_key_checking
      - ansible_scp_extra_args
      - ansible_sftp_extra_args
      - ansible_become
      - ansible_become_method
      - ansible_become_user
      - ansible_become_pass
      - ansible_become_password
      - ansible_become_exe
      - ansible_become_flags
      - ansible_ssh_host
      - ansible_ssh_port
      - ansible_ssh_user
      - ansible_ssh_pass
      - ansible_ssh_private_key_file
      - ansible_ssh_pipelining
      - ansible_ssh_executable
      - ansible_ssh_args
      - ansible_ssh_common_args
      - ansible_ssh_extra_args
  no_log: true

- name: Read the kubeconfig on the first master  # noqa: fqcn[action-core]
  slurp:
    src: "{{ nodeops_common.config_base | default('/etc/origin') }}/master/admin.kubeconfig"
  delegate_to: "{{ groups.oo_first_master.0 }}"
  become: true
  vars:
    # Before Ansible 2.8, `default` covers only the last step of a path.
    nodeops_common: "{{ (openshift | default({})).common | default({}) }}"
  when: cpu_manager_kubeconfig is not defined
  register: nodeops_kubeconfig
  no_log: true

- name: Run nodeops.cpu_manager in ansible-core 2.16  # noqa: fqcn[action-core]
  command: "{{ ansible_playbook_python | quote }} {{ nodeops_directory | quote }}/bridge.py"
  args:
    stdin: "{{ nodeops_request | combine(nodeops_login) | to_json }}"
  delegate_to: localhost
  become: false
  vars:
    ansible_become: false
    nodeops_hook: "{{ node_config_hook | default('') or openshift_node_upgrade_hook }}"
    nodeops_directory: "{{ nodeops_hook_directory | default(nodeops_hook | dirname) }}"
    nodeops_login:
      kubeconfig: "{{ nodeops_kubeconfig.content | default('') }}"
  check_mode: false  # the bridge hands it on
  register: nodeops_result
  changed_when: nodeops_result.rc | default(1) == 80
  failed_when: false  # the reason would be hidden here; the last task gives it
  no_log: true

- name: Show what it did  # noqa: fqcn[action-core]
  debug:
    var: nodeops_result.stdout_lines

- name: Stop the upgrade if it failed  # noqa: fqcn[action-core]
  fail:
    msg: "nodeops.cpu_manager failed: {{ nodeops_result.stderr | default('', true) or nodeops_result.msg }}"
  when: nodeops_result.rc | default(1) not in [0, 80]
