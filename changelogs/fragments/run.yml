---
minor_changes:
  - playbooks - each changed node is checked once more after its uncordon, and is cordoned again if it fails then.
  - playbooks - the new checks ``runtime`` and ``next start`` notice a stopped container runtime, and files or a state
    that would stop the kubelet's next start.
  - node_verify - reports the check ``runtime``, and lists those that need a login on the node as not checked.
  - audit - warns of a Node that is not Ready, and of a cordon or lock that a run has left.
  - report - each node has the field ``cordoned``.
bugfixes:
  - playbooks - any error, and ``ANSIBLE_TASK_TIMEOUT``, ends in a report and a non-zero exit. A killed run no longer
    leaves the report of an earlier one.
  - playbooks - a rerun no longer takes pods that the first run broke or displaced as its baseline.
  - playbooks - a node that someone has uncordoned is not restarted, and a run that has lost its lock lifts no cordon.
  - playbooks - a probe pod that the account may not create is refused before the first cordon. On OpenShift 4 the probe
    runs in ``cpu_manager_probe_namespace``, not in the lock's namespace.
  - playbooks, node_verify - a healthy kubelet 1.32.0 to 1.32.2 no longer fails for lack of a heartbeat.
  - playbooks - text goes to standard error when the callback prints JSON.
  - roles - in a play of your own, ``cpu_manager_max_unavailable``, ``cpu_manager_max_nodes`` and a running rollout's
    lock are honoured or refused.
  - rollback - a node that a killed run had only drained is released, and keeps its earlier change.
  - repair - fails if the kubelet would not start again.
security_fixes:
  - playbooks - no snapshot or kubeconfig stays on the controller's disk after a signal, and ``ANSIBLE_DEBUG`` does not
    print them.
