#!/usr/bin/python3 -IS
"""Stand-in for `systemctl`, `systemd-run` and `reboot`: hands its arguments to the stand-in for systemd.

Nodes call it in tight loops, so it imports only what is built into the interpreter.
"""

import _socket
import marshal
import sys

connection = _socket.socket(_socket.AF_UNIX)
connection.connect("/run/systemd/stand-in")
connection.sendall(marshal.dumps([sys.argv[0].rpartition("/")[2], *sys.argv[1:]]))
connection.shutdown(_socket.SHUT_WR)
reply = b""
while chunk := connection.recv(65536):
    reply += chunk
status, output, errors = marshal.loads(reply)
sys.stdout.write(output)
sys.stderr.write(errors)
sys.exit(status)
