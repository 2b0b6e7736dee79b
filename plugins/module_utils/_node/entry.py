"""The calling convention of our private modules: one JSON string in, one out."""

from __future__ import absolute_import, division, print_function

import json

from ansible.module_utils.basic import AnsibleModule

from .errors import NodeError, from_os_error

MYPY = False
if MYPY:
    from typing import Any, Callable


def serve(handler):
    # type: (Callable[[dict[str, Any]], dict[str, Any]]) -> None
    module = AnsibleModule({"request": {"type": "str", "required": True, "no_log": True}}, supports_check_mode=True)
    try:
        answer = handler(json.loads(module.params["request"])["private_arguments"])
    except (NodeError, IOError, OSError) as error:
        failure = error if isinstance(error, NodeError) else from_os_error(error)
        module.fail_json(msg=failure.message, remedy=failure.remedy)
    else:
        module.exit_json(answer=json.dumps(answer))
