"""Finding the reason for a kubelet's exit in its log."""

from __future__ import annotations

import json
import re

from .checkpoint import CPU_STATE_FILE
from .memory_checkpoint import MEMORY_STATE_FILE

_LONGEST_LINE = 1000
# Lines are cut before matching, so that one huge line cannot make the patterns slow.
_LONGEST_READ = 8000

_COLLECTOR_PREFIX = re.compile(
    r"(?:[A-Z][a-z]{2} [ 0-9]\d [\d:.]{8,15}|\d{4}-\d\d-\d\dT\S+) (?:\S+ [^\s\[]+\[\d+\]: |std(?:out|err) [FP] )?"
)
_KLOG = re.compile(r"([IWEF])\d{4} [\d:.]+ +\d+ [^\s\]]+\] (.*)")
_LOGRUS = re.compile(r'time="[^"]*" level=(?:fatal|error) msg="(kubelet (?:exited|panic).*)"')
# Since 1.21 the kubelet logs its last words as an error, not as a fatal.
_LAST_WORDS = re.compile(
    r'"?(?:command failed|failed to run kubelet|failed to start (?:ContainerManager|cAdvisor)|unknown command'
    r"|failed to (?:load|validate) kubelet (?:config|flags)|failed to parse kubelet flag|failed to set feature gates"
    r"|failed to construct kubelet|failed to initialize internal modules|failed to listen and serve|observed a panic)",
    re.IGNORECASE,
)
_UNTAGGED = re.compile(r"panic: |fatal error: |Error: |error: |unknown (?:shorthand )?flag: |invalid argument ")
# After these the kubelet quotes its whole configuration, or a part of the file, which may hold secrets.
_QUOTED_INPUT = re.compile(r", path: &|, error found in #| is missing in '")

_STATE_FILE = re.compile(r"\b([a-z]+(?:_[a-z]+)*_state|kubelet_internal_checkpoint)\b")
_MEMORY_STATE = re.compile(r"start memory manager error|\[memorymanager\].*(?:state|checkpoint)")
_CPU_STATE = re.compile(
    r"start cpu manager error|\[cpumanager\].*state|differs from state checkpoint policy"
    r"|could not initialize checkpoint manager: could not restore state from checkpoint"
)
_NOT_THE_CONTENT = re.compile(r"no space left on device|read-only file system|permission denied")


def fatal_line(log_text: str) -> str | None:
    """The last fatal error, without the prefixes of the journal and of klog."""
    for line in reversed(log_text.split("\n")):
        message = _fatal_message(line[:_LONGEST_READ].rstrip())
        if message:
            return _QUOTED_INPUT.split(message)[0].removesuffix(" [recovered]")[:_LONGEST_LINE]
    return None


def state_file_blamed(line: str | None) -> str | None:
    """The file whose content the error is about. Only the CPU and memory managers' files are ours to move."""
    if not line or _NOT_THE_CONTENT.search(line):
        return None
    if named := _STATE_FILE.search(line):
        return named[1]
    if _MEMORY_STATE.search(line):
        return MEMORY_STATE_FILE
    return CPU_STATE_FILE if _CPU_STATE.search(line) else None


def _fatal_message(line: str) -> str | None:
    if prefix := _COLLECTOR_PREFIX.match(line):
        line = line[prefix.end() :]
    if klog := _KLOG.match(line):
        level, message = klog.groups()
        return message if level == "F" or (level == "E" and _LAST_WORDS.match(message)) else None
    if embedded := _LOGRUS.match(line):
        return embedded[1]
    if line.startswith("{"):
        line = _from_json(line)
    return line if _UNTAGGED.match(line) or _LAST_WORDS.match(line) else None


def _from_json(line: str) -> str:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return ""
    return f"{record.get('msg')}: {record['err']}" if "err" in record else ""
