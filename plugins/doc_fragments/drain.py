"""What a drain may do to pods, whether it is ours or Rancher's."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  force:
    description: Evict pods that no controller will create again. Budgets still apply.
    type: bool
    default: false
  delete_emptydir_data:
    description: Evict pods that have an C(emptyDir) volume, losing its data.
    type: bool
    default: false
  grace_period:
    description: Seconds that each pod gets to stop, instead of its own grace period.
    type: int
"""
