---
# Creates the job templates and the workflow. Needs the collection awx.awx, and CONTROLLER_HOST and its token.
- name: Set up AWX
  hosts: localhost
  gather_facts: false
  vars:
    # What your AWX has already. Override these with -e.
    setup_organization: Default
    setup_project: CPU manager
    setup_inventory: Kubernetes nodes
    setup_credentials: [Node SSH, Kubernetes API]
    setup_execution_environment: CPU manager
    setup_forks: 50  # a wave is never wider

    # A job takes a workflow with its own template's name for a sliced job, so this name must differ from theirs.
    workflow: "CPU manager: change"
    templates:
      - {name: audit, playbook: audit}
      - {name: plan, playbook: rollout, job_type: check}
      - {name: canary, playbook: rollout, extra_vars: {cpu_manager_max_nodes: 1}}
      - {name: rollout, playbook: rollout}
      - {name: repair, playbook: repair}
      - {name: rollback, playbook: rollback}
      - {name: reboot, playbook: reboot}
      - {name: stop, playbook: stop}
      - {name: explain, playbook: explain}
    steps:
      - {id: audit, template: audit, next: [plan]}
      - {id: plan, template: plan, next: [approve-canary]}
      - {id: approve-canary, question: "Change the first node?", next: [canary]}
      - {id: canary, template: canary, next: [approve-rollout]}
      - {id: approve-rollout, question: "Change the other nodes?", next: [rollout]}
      - {id: rollout, template: rollout, next: []}
  tasks:
    - name: Create the job templates
      awx.awx.job_template:
        name: "CPU manager: {{ item.name }}"
        organization: "{{ setup_organization }}"
        project: "{{ setup_project }}"
        inventory: "{{ setup_inventory }}"
        credentials: "{{ setup_credentials }}"
        execution_environment: "{{ setup_execution_environment }}"
        playbook: "{{ item.playbook }}.yml"
        job_type: "{{ item.job_type | default('run') }}"
        extra_vars: "{{ item.extra_vars | default({}) }}"
        diff_mode: true
        become_enabled: true
        forks: "{{ setup_forks }}"
        job_slice_count: 1
        allow_simultaneous: false
        survey_enabled: true
        survey_spec: "{{ lookup('ansible.builtin.file', 'surveys/' ~ item.playbook ~ '.json') | from_json }}"
      loop: "{{ templates }}"

    - name: Create the workflow
      awx.awx.workflow_job_template:
        name: "{{ workflow }}"
        organization: "{{ setup_organization }}"
        allow_simultaneous: false
        survey_enabled: true
        survey_spec: "{{ lookup('ansible.builtin.file', 'surveys/rollout.json') | from_json }}"

    # Last step first, because a node can only point to one that exists. Until an approval is filled in below, its node
    # is empty, and a launch stops there.
    - name: Create the workflow's steps
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ workflow }}"
        organization: "{{ setup_organization }}"
        lookup_organization: "{{ setup_organization }}"
        identifier: "{{ item.id }}"
        unified_job_template: "{{ 'CPU manager: ' ~ item.template if 'template' in item else omit }}"
        success_nodes: "{{ item.next }}"
      loop: "{{ steps | reverse | list }}"

    # In a call of its own: the module would also ask the approval's template for the links, and get a 404.
    - name: Fill in the approvals
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ workflow }}"
        organization: "{{ setup_organization }}"
        identifier: "{{ item.id }}"
        approval_node:
          name: "{{ item.question }}"
      loop: "{{ steps | selectattr('question', 'defined') | list }}"
