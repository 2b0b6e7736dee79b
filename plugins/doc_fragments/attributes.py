"""Attributes that every module declares."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode and predict its result without changing anything.
    support: full
  diff_mode:
    description: Shows what changes, or would change, in diff mode.
    support: full
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Changes nothing in any mode.
  diff_mode:
    description: Shows what changes, or would change, in diff mode.
    support: N/A
    details: Changes nothing in any mode.
"""
