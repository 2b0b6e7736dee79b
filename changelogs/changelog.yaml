---
ancestor: null
releases:
  0.1.0:
    changes:
      release_summary: The first release. It changes, audits, repairs and rolls back
        the kubelet's CPU manager settings on kubeadm, Kubespray, RKE1, RKE2, K3s
        and OpenShift.
    fragments:
      - first-release.yml
    modules:
      - description: Tell whether every drain can finish and every pod has a place
          afterwards
        name: capacity_info
        namespace: ''
      - description: Reset the CPU manager's state, keeping a backup
        name: cpu_manager_state
        namespace: ''
      - description: Parse and check the CPU manager's state
        name: cpu_manager_state_info
        namespace: ''
      - description: Edit, reset and restart the kubelet as one transaction
        name: kubelet_apply
        namespace: ''
      - description: Patch the kubelet's arguments without a restart
        name: kubelet_args
        namespace: ''
      - description: Patch the kubelet's CPU manager settings in one file
        name: kubelet_args_file
        namespace: ''
      - description: Read a node's kubelet and predict its next start
        name: kubelet_info
        namespace: ''
      - description: Cordon, drain or release a Kubernetes node
        name: node_drain
        namespace: ''
      - description: Prove that a node's kubelet and pods work after a change
        name: node_verify
        namespace: ''
      - description: Give an OpenShift 4 pool kubelet settings
        name: openshift_kubelet_config
        namespace: ''
      - description: Derive an OpenShift 3 node group with other kubelet settings
        name: openshift_node_group
        namespace: ''
      - description: Patch the kubelet arguments of an RKE1 cluster that Rancher manages
        name: rancher_kubelet_args
        namespace: ''
    plugins:
      filter:
        - description: Predict whether a kubelet starts
          name: start_verdict
          namespace: null
      lookup:
        - description: Hosts and batches of the current run, for the plays of a playbook
          name: run
          namespace: null
    release_date: '2026-12-26'
  0.2.0:
    changes:
      bugfixes:
        - A change lasts through a KubeKey upgrade and through Cluster API's sizing
          script. One that would go to a file under ``/run`` is refused.
        - A failed change does not put back a state file that the old kubelet would
          have refused at its next start.
        - A file that changed but kept an old modification time no longer counts as
          read by the running kubelet, and a file that was only touched causes no
          restart. Where the node alone cannot tell, ``kubelet_apply`` and ``kubelet_args``
          warn (``running_unknown``), and ``kubelet_info`` gives ``running_known``
          as false.
        - A kubeconfig's ``disable-compression``, ``provideClusterInfo`` and ``installHint``
          work. An unknown field of its user, a missing user, ``interactiveMode``
          ``Always`` and an unsupported ``auth-provider`` are refused by name.
        - A pod that does not start is explained by its own newest warning, not an
          older one or an earlier pod's.
        - A pod that is stuck terminating is named before the cordon, or passed over
          if only finalizers hold it.
        - A slow answer from the API server is no longer taken for a difference between
          clocks.
        - A small state file with huge CPU ranges, or a YAML file with many aliases,
          could use gigabytes of memory.
        - A unit that starts the kubelet in a container or a snap is refused instead
          of misread.
        - A variable of your own with the prefix ``cpu_manager_``, such as a registered
          ``cpu_manager_state``, is no longer refused. Near misses of our variables
          and of kubelet settings still are.
        - An AWX job that runs in the cluster does not evict AWX's task pod, which
          would end the job (``drain_own_pod``).
        - An amount such as ``1.5Gi`` in ``reservedMemory`` is written as ``1536Mi``,
          since it stopped the kubelet.
        - Capacity - a disruption budget that belongs to an operator gives ``unknown``
          and no longer refuses the run.
        - Capacity - exclusive CPUs are judged by the admission model, so a plan no
          longer says ``fits`` where an init container, the ``restricted`` policy
          or the Static memory manager gets a pod rejected.
        - Capacity - pods that stay through a restart are also checked against the
          node's labels, ``NoExecute`` taints and host ports, and a pod with a pending
          resize is admitted at the size that the kubelet had allocated.
        - Cores that have the same id on different NUMA nodes of one socket are no
          longer taken for one core.
        - In an AWX job, a blank ``cpu_manager_*`` extra variable, such as an unanswered
          survey question, no longer hides the inventory's value.
        - OIDC logins work for public clients and without an ``id-token``. A replaced
          refresh token is saved to the kubeconfig.
        - On RKE2 and K3s, a key such as ``kubelet-arg=kube-reserved`` is read as
          the program reads it.
        - OpenShift 4 - ARO's ``aro-limits`` is carried over into a KubeletConfig
          of ours. An edit was undone, with more reboots.
        - OpenShift 4 - a change is refused before any write if a third role, a later
          sizing file or a kubelet drop-in would override it, if two custom pools
          select a node, or if a node disruption policy would replace the reboot.
        - OpenShift 4 - a node that is short of disk or without network counts as
          unavailable, as it does to the operator.
        - OpenShift 4 - a pool that inherits a change is no longer taken as shielded
          by a KubeletConfig that loses the merge.
        - RKE1 - a change of SMT alone is no longer taken for a change of the kubelet's
          container.
        - RKE1 - a change that Windows workers would inherit is refused (``windows_would_inherit``),
          also by ``rancher_kubelet_args``.
        - RKE1 - a cluster whose nodes EC2 names (``external-aws``) is no longer refused
          as ``wrong_cluster_source``.
        - RKE1 - a pruned ``service-sidekick`` or a lost image name is found before
          the drain (``container_not_replaceable``), not after the kubelet was stopped.
        - RKE1 - the entrypoint's trace no longer hides the kubelet's own error.
        - RKE1 - under ``prefix_path``, a start is judged by the socket in the container.
          A stale one on the host made a good start time out.
        - Remedies of the drain and the connection name the playbooks' variables.
        - Some remedies, such as removing ``kubeReservedCgroup``, stopped the kubelet
          when they were followed.
        - Specifiers such as ``%N`` in units are expanded, so RKE2's and K3s's environment
          files are found, with the configuration path and data directory that they
          set.
        - The API client honours ``Retry-After``, and lists again when a paged list
          expires.
        - The AWX example's ``setup.yml`` no longer fails at the workflow's first
          approval.
        - The AWX example's surveys have no defaults, which hid the inventory's settings.
          Run ``setup.yml`` again to replace them.
        - The automatic undo keeps a drop-in directory that another flag names, and
          ``rollback`` refuses to switch off someone else's drop-in, however old the
          file looks.
        - The hook for openshift-ansible 3.11 works under Ansible 2.6. Copy ``hook.yml``
          and ``bridge.py`` again, together.
        - The playbook ``audit`` knows a unit that is not enabled and one that deletes
          the state at each start, and warns that a reboot can invalidate the Static
          memory manager's state.
        - The playbook ``repair`` applies the inventory's settings only if no reset
          can help, and quotes no error from an earlier boot. ``rollback`` undoes
          settings that it changed.
        - The playbooks ``audit`` and ``repair`` warn when something has undone our
          last change (``change_not_in_effect``).
        - The report gives Kubespray variables that the node's release of Kubespray
          has.
        - The start verdict missed feature gates that 1.35 to 1.37 lock, remove or
          make depend on another, and a memory state that kubelets before 1.32 refuse.
        - The start verdict passed ``enforceNodeAllocatable`` without the cgroups
          that it needs.
        - The start verdict passed a kubelet with an unknown, removed or split flag.
          On a vendor's build it now gives no verdict (``flag_unknown``), unless that
          kubelet is running with the flag.
        - Under the Static memory manager, reserved memory with a part of a byte,
          such as ``0.3Gi``, is predicted to stop the kubelet.
        - Units with ``Requires=``, ``BindsTo=`` or ``PartOf=`` on the kubelet are
          started again with it.
        - '``cpuManagerReconcilePeriod: 0s``, which kubeadm writes, is read and reported
          as the ``10s`` that it stands for. Asking for ``10s`` no longer restarts
          such a kubelet, and ``0s`` can be asked for.'
        - audit - ``cpu_manager_fail_on`` also counts when it is set only for the
          targeted group.
        - kubelet_args_file - refuses a unit whose ``ExecStart`` does not start a
          kubelet, instead of appending flags to it.
        - node_drain - a budget over pods that an operator's own kind owns is waited
          for instead of refused.
        - playbooks - a node that someone has uncordoned is not restarted, and a run
          that has lost its lock lifts no cordon.
        - playbooks - a probe pod that the account may not create is refused before
          the first cordon. On OpenShift 4 the probe runs in ``cpu_manager_probe_namespace``,
          not in the lock's namespace.
        - playbooks - a rerun no longer takes pods that the first run broke or displaced
          as its baseline.
        - playbooks - a resumed run restarts a kubelet whose settings were edited
          after it had started.
        - playbooks - a run fails while pods that it has evicted wait for a node that
          someone else has cordoned.
        - playbooks - a running kubelet is not rolled back, or repaired after a reboot,
          on a node that someone has uncordoned or by a run that has lost its lock.
        - playbooks - any error, and ``ANSIBLE_TASK_TIMEOUT``, ends in a report and
          a non-zero exit. A killed run no longer leaves the report of an earlier
          one.
        - playbooks - text goes to standard error when the callback prints JSON.
        - playbooks, node_verify - a healthy kubelet 1.32.0 to 1.32.2 no longer fails
          for lack of a heartbeat.
        - reboot - fails if the kubelet's settings are edited between its start and
          our first look.
        - repair - does not restart a kubelet that has come up since it was found
          down.
        - repair - fails if the kubelet would not start again.
        - roles - in a play of your own, ``cpu_manager_max_unavailable``, ``cpu_manager_max_nodes``
          and a running rollout's lock are honoured or refused.
        - rollback - a node that a killed run had only drained is released, and keeps
          its earlier change.
      minor_changes:
        - A proxy may be ``https://`` or, with ``PySocks``, ``socks5://``.
        - Capacity - a scored plan of a large, full cluster is several times quicker.
        - Capacity - required pod affinity, generic ephemeral volumes, comparison
          operators in tolerations and a node's declared features are modelled. To
          read StorageClasses and RuntimeClasses, apply ``examples/rbac.yml`` again.
        - Capacity - the plan warns when a drain can move a pinned pod to a node without
          the static policy, and orders the waves to avoid that. It also warns when
          pinned pods can empty the shared pool under ``strict-cpu-reservation``.
        - Capacity - what cannot be judged slows only the nodes that it touches. A
          wave takes at most one of them, where before every wave was one node wide.
        - MicroShift and hosted control planes are recognised, and refused with the
          place to make the change.
        - OpenShift 4 - ``rollback`` goes on around nodes that are down if the pool's
          ``maxUnavailable`` leaves room, and is refused at once if it does not.
        - OpenShift 4 - the plan warns if the operator's drain can move a pinned pod
          to a node that may not pin it.
        - OpenShift 4 - the role ``cpu-manager-openshift4`` reads ``machineconfigurations``.
          Without that right, node disruption policies go unchecked, with a warning.
        - OpenShift 4 - where a PerformanceProfile owns the settings, ``rollout``,
          ``rollback`` and ``openshift_kubelet_config`` patch the profile. The role
          ``cpu-manager-openshift4`` has ``get`` and ``patch`` on ``performanceprofiles``
          for that.
        - RKE1 under Rancher - the plan warns of cordoned nodes, which Rancher uncordons
          (``rancher_lifts_cordon``).
        - The AWX example's surveys for ``rollout`` and ``audit`` ask for the profile.
        - The controller needs the Python package ``urllib3``, which ``kubernetes``
          brings along, to reach the API server.
        - The flavors ``kops`` and ``gce`` read kOps, GKE and kube-up nodes. A change
          is refused with the place to make it, since their next boot undid it and
          stopped the kubelet.
        - The new page ``docs/compatibility.md`` says what an upgrade keeps. It is
          tested against recordings of 0.1.0.
        - The new playbook ``explain`` and the module ``pinning_info`` say whether
          a pod is pinned, why not, and who else may run on its CPUs. They also try
          a manifest on the cluster before it is applied.
        - The plan of a rollout says which workloads will become pinned, which nearly
          qualify, and how much shared pool is left.
        - The start verdict warns where uneven cores or sockets let the kubelet pin
          a pod to a reserved CPU (``reserved_cpus_exposed``) or to another pod's
          (``uneven_cores``), and about a setting that another one overrides (``setting_without_effect``).
        - The warning ``host_exceeds_reservation`` says when the host's own services
          use more CPU than is reserved for them.
        - '``audit`` warns of a key in the ``config.yaml`` of RKE2 or K3s that only
          looks like ``kubelet-arg``.'
        - '``cpu_manager_isolate`` keeps the host''s services, interrupts and workqueues
          on the reserved CPUs, without a reboot. ``false`` and ``rollback`` undo
          it.'
        - '``cpu_manager_profile`` (``pinned`` or ``numa``) chooses the policies,
          feature gates and reservations for each node. ``cpu_manager_reserved_cores_per_numa``
          and ``cpu_manager_reserved_memory: auto`` work out one reservation each.
          The plan gives the reason for every value.'
        - audit - reports ``not_converged``, and fails on it with ``cpu_manager_require_converged``.
        - audit - warns of a Node that is not Ready, and of a cordon or lock that
          a run has left.
        - audit, explain, pinning_info - count the host's threads and interrupts that
          may run on the unreserved CPUs, and say where kernel arguments such as ``isolcpus``
          disagree with the reservation.
        - capacity_info - add the option ``pinned``, and ``strict_cpu_reservation``
          in ``changes``.
        - kubelet_apply - the option ``restart_if_unknown`` restarts a kubelet that
          is not proven to run with its files.
        - kubelet_apply, kubelet_args, kubelet_args_file - take ``mode``, ``owner``
          and ``group``.
        - kubelet_info - returns ``node_name``.
        - modules - the action groups ``cluster`` and ``node`` serve ``module_defaults``.
        - node_drain - the result ``terminating`` lists deleted pods that were not
          waited for.
        - node_verify - reports the check ``runtime``, and lists those that need a
          login on the node as not checked.
        - pin_verdict filter - predicts for pods in their order of arrival whether
          a kubelet admits each, its reason if not, and the exact CPUs of each container.
        - playbooks - ``cpu_manager_node_label`` labels verified Nodes.
        - playbooks - a cluster of 3,000 pods or more is watched between waves instead
          of listed again. To allow ``watch``, apply ``examples/rbac.yml`` again.
        - playbooks - each changed node is checked once more after its uncordon, and
          is cordoned again if it fails then.
        - playbooks - the new checks ``runtime`` and ``next start`` notice a stopped
          container runtime, and files or a state that would stop the kubelet's next
          start.
        - playbooks - the plan and its warnings are printed before the first cordon,
          and each wave prints its progress. ``cpu_manager_refuse_on`` turns warnings
          into a refusal.
        - playbooks - the plan is shown also when a node refuses the run. ``cpu_manager_skip_blocked``
          leaves that node out.
        - playbooks - write Events on each Node. Apply ``examples/rbac.yml`` again
          to allow that; until then they warn.
        - playbooks, roles - ``cpu_manager_canary``, ``cpu_manager_soak_seconds``
          and ``cpu_manager_deadline`` set the pace.
        - playbooks, roles - the hooks ``cpu_manager_before_drain_tasks``, ``cpu_manager_before_uncordon_tasks``
          and ``cpu_manager_after_release_tasks`` run your tasks for each node that
          changes.
        - report - each node has the field ``cordoned``.
        - report - has the field ``run_id``, and a copy of each of the last 20 is
          kept in ``history/``.
        - rollback - ``cpu_manager_rollback`` can be ``last`` or ``original``. The
          default, ``each``, warns when it undoes the changes of several runs.
        - start_verdict - add ``workload_partitioning`` for OpenShift. On an OpenShift
          4 node it is detected.
        - stop - this new playbook asks a running rollout to end after its current
          wave.
      release_summary: Pods get quiet CPUs of their own, and you can see that they
        have. This release keeps the host off the exclusive CPUs, sizes reservations,
        explains why a pod is not pinned, and adds hooks, canaries, a deadline and
        ``stop``. Playbooks, variables, journals and annotations of 0.1.0 keep working.
        To upgrade, apply ``examples/rbac.yml`` again.
      security_fixes:
        - A kubeconfig's impersonation (``as``, ``as-uid``, ``as-groups``, ``as-user-extra``)
          is honoured. It was dropped, so requests had the rights of the account itself.
        - An OIDC issuer's certificate is verified also when the kubeconfig names
          no CA for it.
        - RKE1 - after a failed start, the node's journal held the container's whole
          log, in which RKE's entrypoint prints the passwords of private registries.
          Only the kubelet's lines are read now. Records that 0.1.0 wrote stay as
          they are, in ``/var/lib/nodeops-cpu-manager/transactions/``, which only
          root can read.
        - playbooks - no snapshot or kubeconfig stays on the controller's disk after
          a signal, and ``ANSIBLE_DEBUG`` does not print them.
    fragments:
      - api-client-and-drain.yml
      - awx.yml
      - controls.yml
      - explain.yml
      - installers.yml
      - isolation-and-speed.yml
      - node.yml
      - openshift4.yml
      - pin-verdict.yml
      - planner.yml
      - promises.yml
      - rke1-and-openshift3.yml
      - run.yml
      - sizing.yml
      - start-verdict.yml
      - stateful.yml
    modules:
      - description: Tell whether pods are pinned, why not, and who else may run on
          their CPUs
        name: pinning_info
        namespace: ''
    plugins:
      filter:
        - description: Predict which pods a kubelet admits, and the CPUs of each container
          name: pin_verdict
          namespace: null
    release_date: '2026-12-31'
