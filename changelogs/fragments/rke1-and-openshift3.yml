---
security_fixes:
  - RKE1 - after a failed start, the node's journal held the container's whole log, in which RKE's entrypoint prints the
    passwords of private registries. Only the kubelet's lines are read now. Records that 0.1.0 wrote stay as they are, in
    ``/var/lib/nodeops-cpu-manager/transactions/``, which only root can read.
minor_changes:
  - RKE1 under Rancher - the plan warns of cordoned nodes, which Rancher uncordons (``rancher_lifts_cordon``).
bugfixes:
  - RKE1 - the entrypoint's trace no longer hides the kubelet's own error.
  - RKE1 - a change that Windows workers would inherit is refused (``windows_would_inherit``), also by
    ``rancher_kubelet_args``.
  - RKE1 - a pruned ``service-sidekick`` or a lost image name is found before the drain (``container_not_replaceable``),
    not after the kubelet was stopped.
  - RKE1 - a cluster whose nodes EC2 names (``external-aws``) is no longer refused as ``wrong_cluster_source``.
  - RKE1 - under ``prefix_path``, a start is judged by the socket in the container. A stale one on the host made a good
    start time out.
  - The hook for openshift-ansible 3.11 works under Ansible 2.6. Copy ``hook.yml`` and ``bridge.py`` again, together.
