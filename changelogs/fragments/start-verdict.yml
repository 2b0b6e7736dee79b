---
minor_changes:
  - start_verdict - add ``workload_partitioning`` for OpenShift. On an OpenShift 4 node it is detected.
  - >-
    The start verdict warns where uneven cores or sockets let the kubelet pin a pod to a reserved CPU
    (``reserved_cpus_exposed``) or to another pod's (``uneven_cores``), and about a setting that another one overrides
    (``setting_without_effect``).
bugfixes:
  - >-
    The start verdict passed a kubelet with an unknown, removed or split flag. On a vendor's build it now gives no
    verdict (``flag_unknown``), unless that kubelet is running with the flag.
  - The start verdict passed ``enforceNodeAllocatable`` without the cgroups that it needs.
  - >-
    The start verdict missed feature gates that 1.35 to 1.37 lock, remove or make depend on another, and a memory state
    that kubelets before 1.32 refuse.
  - Some remedies, such as removing ``kubeReservedCgroup``, stopped the kubelet when they were followed.
  - A small state file with huge CPU ranges, or a YAML file with many aliases, could use gigabytes of memory.
