---
minor_changes:
  - playbooks, roles - the hooks ``cpu_manager_before_drain_tasks``, ``cpu_manager_before_uncordon_tasks`` and
    ``cpu_manager_after_release_tasks`` run your tasks for each node that changes.
  - playbooks, roles - ``cpu_manager_canary``, ``cpu_manager_soak_seconds`` and ``cpu_manager_deadline`` set the pace.
  - stop - this new playbook asks a running rollout to end after its current wave.
  - playbooks - the plan and its warnings are printed before the first cordon, and each wave prints its progress.
    ``cpu_manager_refuse_on`` turns warnings into a refusal.
  - playbooks - the plan is shown also when a node refuses the run. ``cpu_manager_skip_blocked`` leaves that node out.
  - audit - reports ``not_converged``, and fails on it with ``cpu_manager_require_converged``.
  - rollback - ``cpu_manager_rollback`` can be ``last`` or ``original``. The default, ``each``, warns when it undoes
    the changes of several runs.
  - playbooks - write Events on each Node. Apply ``examples/rbac.yml`` again to allow that; until then they warn.
  - playbooks - ``cpu_manager_node_label`` labels verified Nodes.
  - report - has the field ``run_id``, and a copy of each of the last 20 is kept in ``history/``.
  - kubelet_apply, kubelet_args, kubelet_args_file - take ``mode``, ``owner`` and ``group``.
  - kubelet_info - returns ``node_name``.
  - modules - the action groups ``cluster`` and ``node`` serve ``module_defaults``.
bugfixes:
  - audit - ``cpu_manager_fail_on`` also counts when it is set only for the targeted group.
