# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import absolute_import, division, print_function

DOCUMENTATION = r"""
module: _node_watcher
short_description: Arm, collect or disarm the watcher of a node under Rancher (private)
description:
  - Private to this collection's action plugins. It can change in any release.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers
options:
  request:
    description: The arguments, as JSON.
    type: str
    required: true
"""

EXAMPLES = r"""
# Not for use in playbooks.
"""

RETURN = r"""
answer:
  description: The result, as JSON.
  type: str
  returned: success
"""

from ..module_utils._node.entry import serve
from ..module_utils._node.watcher import handle

if __name__ == "__main__":
    serve(handle)
