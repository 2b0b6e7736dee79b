"""A stand-in for SSH: answers every module run with the output in $RECORDED_ANSWER, under the host's own identity."""

import json
import os
from pathlib import Path

from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: recorded
short_description: Replay one node's snapshot
description: Replay one node's snapshot.
extends_documentation_fragment: [connection_pipelining]
"""


class Connection(ConnectionBase):
    transport = "recorded"
    has_pipelining = True

    def _connect(self) -> "Connection":
        self._connected = True
        return self

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        output = json.loads(Path(os.environ["RECORDED_ANSWER"]).read_text())
        identity = dict.fromkeys(("hostname", "boot_id", "machine_id"), self._play_context.remote_addr)
        return 0, json.dumps({"answer": json.dumps({**json.loads(output["answer"]), **identity})}).encode(), b""

    def put_file(self, in_path: str, out_path: str) -> None:
        raise NotImplementedError("needs pipelining")

    def fetch_file(self, in_path: str, out_path: str) -> None:
        raise NotImplementedError("needs pipelining")

    def close(self) -> None:
        self._connected = False
