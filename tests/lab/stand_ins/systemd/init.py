"""Stand-in for systemd: PID 1 of a sandbox node. It starts the enabled services and answers `systemctl`.

It follows systemd.service(5) and systemctl(1). The scenario `guest_stand_ins` compares it with Debian 12's systemd 252.
"""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import struct
import traceback

import commands
import processes
import services

SOCKET = "/run/systemd/stand-in"


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    _pid, uid, _gid = struct.unpack("3i", peer)
    try:
        program, *arguments = marshal.loads(await reader.read())
        reply = await commands.run(program, arguments, uid)
        outcome = (reply.status, "".join(f"{line}\n" for line in reply.lines), "")
    except commands.Refusal as refusal:
        outcome = (refusal.status, "", f"{refusal}\n")
    except OSError as error:
        outcome = (1, "", f"Failed: {error}\n")
    except Exception:
        outcome = (1, "", f"The stand-in for systemd failed:\n{traceback.format_exc()}")
    with contextlib.suppress(ConnectionError):
        writer.write(marshal.dumps(outcome))
        await writer.drain()
    writer.close()


async def main() -> None:
    os.makedirs("/run/systemd/system")
    os.makedirs("/run/lock")
    processes.JOURNAL.mkdir(mode=0o750, exist_ok=True)
    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, processes.reap)
    for unit in map(services.find, sorted(services.enabled())):
        if unit.definition.load_state == "loaded":
            unit.start()
    server = await asyncio.start_unix_server(answer, SOCKET)
    os.chmod(SOCKET, 0o666)
    await server.serve_forever()


asyncio.run(main())
