---
# Shared by every scenario. `python -m tests.lab scenario` builds the nodes and sets LAB_SITE.
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${LAB_SITE}/inventory
  env:
    ANSIBLE_CONFIG: ${LAB_SITE}/ansible.cfg
scenario:
  test_sequence:
    - verify
verifier:
  name: testinfra
  options:
    p: no:cacheprovider
    v: true
