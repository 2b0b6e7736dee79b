# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
---
DOCUMENTATION:
  name: start_verdict
  author: nodeops.cpu_manager maintainers (!UNKNOWN)
  version_added: 0.1.0
  short_description: Predict whether a kubelet starts
  description:
    - Tells whether a kubelet from 1.10 to 1.37 starts with a given configuration, machine and state files,
      which CPUs it reserves, and whether moving the state aside would be enough.
    - Judges the CPU, memory and topology managers, the reservations and their enforcement, their feature gates,
      and the name of every flag. Other settings are taken to be right.
    - Reads no file and contacts no host.
  options:
    _input:
      description: The start to judge.
      type: dict
      required: true
      suboptions:
        kubelet_version:
          description: Such as V(v1.31.4+rke2r1). Quote a short one, or YAML turns 1.30 into 1.3.
            A suffix marks a vendor's build, on which a flag that upstream lacks gives no verdict.
          type: str
          required: true
        cpus:
          description: One C([id, socket, core, numa]) for each online CPU.
          type: list
          elements: list
          required: true
        config:
          description:
            - The file that C(--config) names, as a map or as its text. Leave it out for a kubelet without that flag.
            - A map needs no C(apiVersion) and C(kind); text does.
          type: raw
        flags:
          description: The kubelet's arguments, one for each item.
          type: list
          elements: str
        state:
          description: The text of C(cpu_manager_state), or V(null) if there is no such file.
          type: str
        drop_ins:
          description:
            - The files under C(--config-dir), each as a map or as its text.
            - Either a map from file names, of which those that end in C(.conf) are read in the kubelet's order,
              or a list that is in order already.
          type: raw
        memory_state:
          description: The text of C(memory_manager_state), or V(null) if there is no such file.
          type: str
        numa_memory:
          description:
            - Each NUMA node's memory, in bytes or as a quantity.
            - Needed to judge a C(Static) memory state, and an eviction threshold that is a percentage.
          type: dict
        hugepages:
          description: "Each NUMA node's pools of huge pages, such as C({0: {hugepages-2Mi: 1Gi}})."
          type: dict
        uncore_caches:
          description: The CPU list of each L3 cache, in the order of their ids. By default each socket has one.
          type: list
          elements: str
        environment:
          description:
            - The kubelet's environment.
            - By default it has C(KUBELET_CONFIG_DROPIN_DIR_ALPHA), which 1.28 and 1.29 need for drop-ins.
          type: dict
        distribution:
          description: V(openshift) selects the rules of OpenShift's kubelet. Any other name means upstream's.
          type: str
          default: kubernetes
        workload_partitioning:
          description:
            - Whether the node has C(/etc/kubernetes/openshift-workload-pinning). Needs O(_input.distribution=openshift).
            - The kubelet then keeps the reserved CPUs out of its state file, and refuses a file that has them.
          type: bool
          default: false
          version_added: 0.2.0

EXAMPLES: |
  - name: Check that only the old state is in the way of the static policy
    ansible.builtin.assert:
      that:
        - verdict.starts is false
        - verdict.reset_fixes
        - verdict.reserved_cpus == "0,2"
    vars:
      verdict: "{{ start | nodeops.cpu_manager.start_verdict }}"
      start:
        kubelet_version: "1.34.3"
        cpus: [[0, 0, 0, 0], [1, 0, 1, 0], [2, 0, 0, 0], [3, 0, 1, 0]]
        config:
          cpuManagerPolicy: static
        flags: ["--kube-reserved=cpu=1500m"]
        state: '{"policyName":"none","defaultCpuSet":"","checksum":1353318690}'

RETURN:
  _value:
    description: The verdict.
    type: dict
    contains:
      starts:
        description: Whether the kubelet starts. V(null) means that this cannot be told, and a finding says why.
        type: bool
      reserved_cpus:
        description:
          - The CPUs that the static policy keeps from exclusive use, such as V(0,2).
          - V(null) under the policy V(none), for a fatal configuration, and where the kubelet's choice is not certain.
        type: str
      reset_fixes:
        description: Whether a state file is in the way and the kubelet starts without it.
        type: bool
      resets:
        description: The names of the state files that are in the way.
        type: list
        elements: str
      findings:
        description: Each with C(code), C(severity), C(node), C(message) and C(remedy).
        type: list
        elements: dict
