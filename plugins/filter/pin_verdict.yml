# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
---
DOCUMENTATION:
  name: pin_verdict
  author: nodeops.cpu_manager maintainers (!UNKNOWN)
  version_added: 0.2.0
  short_description: Predict which pods a kubelet admits, and the CPUs of each container
  description:
    - Offers pods to a model of one kubelet, in order. Tells for each whether it is admitted, the kubelet's reason
      if not, and which CPUs each container gets for itself or why it gets none.
    - Models the CPU, memory and topology managers, and the node's allocatable CPU, memory, huge pages and pods.
      Selectors, taints, host ports and ephemeral storage are taken to fit.
    - Fails if the kubelet would not start. Reads no file and contacts no host.
  seealso:
    - plugin: nodeops.cpu_manager.start_verdict
      plugin_type: filter
  options:
    _input:
      description:
        - The node and its pods.
        - Every key of P(nodeops.cpu_manager.start_verdict#filter) may be given too, such as C(flags), C(drop_ins),
          C(memory_state) and C(uncore_caches).
      type: dict
      required: true
      suboptions:
        kubelet_version:
          description: Such as V(v1.31.4+rke2r1). Quote a short one, or YAML turns 1.30 into 1.3.
          type: str
          required: true
        cpus:
          description: One C([id, socket, core, numa]) for each online CPU, up to 8192.
          type: list
          elements: list
          required: true
        pods:
          description:
            - Pod manifests or pod templates, in the order of their arrival, with up to 2000 containers in all.
            - A missing request is taken from the limit, as an API server does.
          type: list
          elements: dict
          required: true
        config:
          description: The file that C(--config) names, as a map or as its text.
          type: raw
        numa_memory:
          description: Each NUMA node's memory, in bytes or as a quantity. Needed under the memory policy C(Static).
          type: dict
        allocatable_memory:
          description:
            - The node's allocatable memory, in bytes or as a quantity.
            - By default it follows from C(numa_memory) and the reservations. Without either, memory always suffices.
          type: raw
        hugepages:
          description: "Each NUMA node's pools of huge pages, such as C({0: {hugepages-2Mi: 1Gi}}). By default none."
          type: dict
        numa_distances:
          description:
            - For C(prefer-closest-numa-nodes), each NUMA node's list of distances, in the order of their ids.
            - By default all nodes are equally far apart.
          type: list
          elements: list
        state:
          description:
            - The text of C(cpu_manager_state), or V(null) if there is no such file.
            - A pod in C(pods) whose C(metadata.uid) has an entry is admitted again, as after a restart.
            - The pods of other entries are taken to keep running, and to request just what they hold.
          type: str
        present_at_start:
          description:
            - How many of the first pods are on the node already when the kubelet starts. Among those, a rejected pod
              keeps what it had taken until all have had their turn.
            - By default, the pods up to the last one that a state file names.
          type: int

EXAMPLES: |
  - name: Check that the database gets a whole core, and see why its exporter gets none
    ansible.builtin.assert:
      that:
        - pod.admitted
        - pod.containers.database.cpus == "1,3"
        - pod.containers.exporter.why_not == "fractional_cpu"
    vars:
      pod: "{{ (node | nodeops.cpu_manager.pin_verdict).pods[0] }}"
      node:
        kubelet_version: "1.34.3"
        cpus: [[0, 0, 0, 0], [1, 0, 1, 0], [2, 0, 0, 0], [3, 0, 1, 0]]
        config:
          cpuManagerPolicy: static
          reservedSystemCPUs: "0"
        pods:
          - spec:
              containers:
                - {name: database, resources: {limits: {cpu: 2, memory: 1Gi}}}
                - {name: exporter, resources: {limits: {cpu: 100m, memory: 64Mi}}}

RETURN:
  _value:
    description: The verdicts.
    type: dict
    contains:
      pods:
        description: One item for each pod, in the order given.
        type: list
        elements: dict
        contains:
          name:
            description: The pod's C(metadata.name), or V(null).
            type: str
          admitted:
            description: Whether the kubelet admits the pod. V(null) means that this cannot be told.
            type: bool
          reason:
            description: The kubelet's reason for a rejection, such as V(SMTAlignmentError), and else V(null).
            type: str
          containers:
            description:
              - Each container by its name, init containers too, with C(cpus) and C(why_not). One of the two is V(null).
              - C(cpus) is the container's exclusive CPUs, such as V(2-3,10-11).
              - C(why_not) is a finding code. It is V(policy_none), V(not_guaranteed), V(fractional_cpu),
                V(pod_level_resources), V(pod_shared_pool) or V(not_admitted), or else the code of the pod's C(doubt).
            type: dict
          pod_cpus:
            description: The CPUs that the pod gets as a whole under the gate C(PodLevelResourceManagers), or V(null).
            type: str
          doubt:
            description: The finding that says why the verdict or the CPUs cannot be told, or V(null).
            type: dict
      reserved_cpus:
        description: The CPUs that the static policy keeps from exclusive use, or V(null).
        type: str
      findings:
        description: Remarks on the node, each with C(code), C(severity), C(node), C(message) and C(remedy).
        type: list
        elements: dict
