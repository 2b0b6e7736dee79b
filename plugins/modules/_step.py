# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
DOCUMENTATION = r"""
module: _step
short_description: Run one step of a role (private)
description:
  - Private to this collection's roles. It can change in any release.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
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
