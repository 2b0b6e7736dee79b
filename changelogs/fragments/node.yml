---
bugfixes:
  - A variable of your own with the prefix ``cpu_manager_``, such as a registered ``cpu_manager_state``, is no longer
    refused. Near misses of our variables and of kubelet settings still are.
  - A file that changed but kept an old modification time no longer counts as read by the running kubelet, and a file
    that was only touched causes no restart. Where the node alone cannot tell, ``kubelet_apply`` and ``kubelet_args`` warn
    (``running_unknown``), and ``kubelet_info`` gives ``running_known`` as false.
  - Units with ``Requires=``, ``BindsTo=`` or ``PartOf=`` on the kubelet are started again with it.
  - The playbooks ``audit`` and ``repair`` warn when something has undone our last change (``change_not_in_effect``).
  - The playbook ``audit`` knows a unit that is not enabled and one that deletes the state at each start, and warns that
    a reboot can invalidate the Static memory manager's state.
  - The playbook ``repair`` applies the inventory's settings only if no reset can help, and quotes no error from an
    earlier boot. ``rollback`` undoes settings that it changed.
  - The automatic undo keeps a drop-in directory that another flag names, and ``rollback`` refuses to switch off someone
    else's drop-in, however old the file looks.
  - A failed change does not put back a state file that the old kubelet would have refused at its next start.
minor_changes:
  - kubelet_apply - the option ``restart_if_unknown`` restarts a kubelet that is not proven to run with its files.
