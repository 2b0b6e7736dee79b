minor_changes:
  - The flavors ``kops`` and ``gce`` read kOps, GKE and kube-up nodes. A change is refused with the place to make it,
    since their next boot undid it and stopped the kubelet.
  - "``audit`` warns of a key in the ``config.yaml`` of RKE2 or K3s that only looks like ``kubelet-arg``."
bugfixes:
  - Specifiers such as ``%N`` in units are expanded, so RKE2's and K3s's environment files are found,
    with the configuration path and data directory that they set.
  - On RKE2 and K3s, a key such as ``kubelet-arg=kube-reserved`` is read as the program reads it.
  - A change lasts through a KubeKey upgrade and through Cluster API's sizing script. One that would go to a file under ``/run`` is refused.
  - The report gives Kubespray variables that the node's release of Kubespray has.
  - A unit that starts the kubelet in a container or a snap is refused instead of misread.
  - kubelet_args_file - refuses a unit whose ``ExecStart`` does not start a kubelet, instead of appending flags to it.
