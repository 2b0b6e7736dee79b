#!/usr/bin/python3 -IS
"""Stand-in for `journalctl`: reads the lines that the stand-in for systemd has kept for a unit."""

import argparse
import os
import sys
import time


def epoch(text):
    if not text.startswith("@"):
        raise argparse.ArgumentTypeError("the stand-in knows only @SECONDS")
    return float(text[1:])


parser = argparse.ArgumentParser(prog="journalctl (stand-in)")
parser.add_argument("-u", "--unit", required=True)
parser.add_argument("-o", "--output", choices=("short", "short-unix", "cat"), default="short")
parser.add_argument("-n", "--lines", type=int)
parser.add_argument("-S", "--since", type=epoch, default=0)
parser.add_argument("-b", "--boot", action="store_true")
parser.add_argument("-q", "--quiet", action="store_true")
parser.add_argument("--no-pager", action="store_true")
options = parser.parse_args()

unit = options.unit if options.unit.endswith(".service") else options.unit + ".service"
since = max(options.since, os.stat("/run/systemd/system").st_ctime if options.boot else 0)
try:
    with open(f"/var/log/journal-stand-in/{unit}", errors="replace") as journal:
        entries = [line.split("\t", 2) for line in journal if line.endswith("\n")]
except FileNotFoundError:
    entries = []
except PermissionError:
    sys.exit("No journal files were opened due to insufficient permissions.")

entries = [entry for entry in entries if float(entry[0]) >= since]
if options.lines is not None:
    # Given --since, systemd 252's reads forward from there and stops after that many lines.
    entries = entries[: options.lines] if options.since else entries[max(0, len(entries) - options.lines) :]
for moment, source, text in entries:
    stamp = moment if options.output == "short-unix" else time.strftime("%b %d %T", time.localtime(float(moment)))
    sys.stdout.write(text if options.output == "cat" else f"{stamp} {os.uname().nodename} {source}: {text}")
if not entries and options.output != "cat" and not options.quiet:
    print("-- No entries --")
