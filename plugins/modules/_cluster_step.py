# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: _cluster_step
short_description: Run one step of a role that needs the API server (private)
description:
  - Private to this collection's roles. It can change in any release.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers
options:
  step:
    description: The name of the step.
    type: str
    required: true
  options:
    description: What the role tells that step.
    type: dict
    default: {}
"""

EXAMPLES = r"""
# Not for use in playbooks.
"""

RETURN = r"""#"""
