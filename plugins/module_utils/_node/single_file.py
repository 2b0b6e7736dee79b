"""Reading or replacing one named file, for hosts that need have no kubelet."""

from __future__ import absolute_import, division, print_function

import os
import time

from .errors import NodeError
from .files import (
    decode,
    digest,
    encode,
    make_directories,
    native,
    permissions_of,
    read_bytes,
    resolved,
    write_atomically,
)

MYPY = False
if MYPY:
    from typing import Any


def handle(request):
    # type: (dict[str, Any]) -> dict[str, Any]
    path = os.path.abspath(os.path.expanduser(native(request["path"])))
    content = read_bytes(path)
    if request["action"] == "read":
        text = None if content is None else decode(content)
        wanted = resolved(request.get("permissions") or {})
        found = {} if content is None else permissions_of(path)
        differ = any(found.get(key) != number for key, number in wanted.items())
        return {"exists": content is not None, "text": text, "sha256": digest(content), "permissions_differ": differ}

    if digest(content) != request["sha256"]:
        raise NodeError("%s changed while it was being edited; nothing was written." % path, "Run again.")
    backup = None
    if request.get("backup") and content is not None:
        backup = "%s.%d.%s~" % (path, os.getpid(), time.strftime("%Y-%m-%d@%H:%M:%S"))
        write_atomically(backup, content, 0o600)
    make_directories(os.path.dirname(path))
    write_atomically(path, encode(request["text"]), permissions=request.get("permissions"))
    return {"backup_file": backup}
