"""The one error that node code raises on purpose."""

from __future__ import absolute_import, division, print_function


class NodeError(Exception):
    def __init__(self, message, remedy):
        # type: (str, str) -> None
        Exception.__init__(self, message)
        self.message = message
        self.remedy = remedy


def from_os_error(error, path=None):
    # type: (OSError | IOError, str | None) -> NodeError
    return NodeError(
        "Cannot use %s: %s." % (path or error.filename or "a file", error.strerror or error),
        "Check permissions (`become: true`), free space and read-only mounts on the node, and run again.",
    )
