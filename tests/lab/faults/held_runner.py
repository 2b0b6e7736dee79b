"""On a node: runs the transaction's unchanged code, and holds it once, just before the system call that is asked for.

/run/hold/at holds the journal's phase, one of Python's audit events, and a text in its arguments. The process then
writes its id to /run/hold/held, and goes on when that file is removed.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

AT, HELD = Path("/run/hold/at"), Path("/run/hold/held")
RUNNER = Path(sys.argv[1])
wanted = json.loads(AT.read_text()) if AT.exists() else None


def hold(event, arguments):
    global wanted
    if not wanted or event != wanted["event"] or wanted["text"] not in repr(arguments):
        return
    point, wanted = wanted, None  # what follows raises events too
    if json.loads((RUNNER.parent / "record.json").read_text())["phase"] != point["phase"]:
        wanted = point
        return
    AT.write_text(str(os.getpid()))
    AT.rename(HELD)
    while HELD.exists():
        time.sleep(0.1)


sys.addaudithook(hold)
del sys.argv[0]
runpy.run_path(str(RUNNER), run_name="__main__")
