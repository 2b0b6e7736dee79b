"""Reading and controlling a unit, with commands that systemd 219 (RHEL 7) already had."""

from __future__ import absolute_import, division, print_function

import os
import re

from . import processes
from .commands import run
from .errors import NodeError
from .files import list_directory, read_end, read_kernel_value

MYPY = False
if MYPY:
    from typing import Any

# In systemd's order of precedence.
_UNIT_DIRECTORIES = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
# The other ends of Requires=, Requisite=, BindsTo= and PartOf=. A release that lacks a property leaves it out.
_STOPPED_WITH_IT = ("RequiredBy", "RequiredByOverridable", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo")
_PROPERTIES = ",".join(
    ("Id", "LoadState", "ActiveState", "SubState", "UnitFileState", "MainPID", "NRestarts", "WantedBy")
    + ("FragmentPath", "DropInPaths", "NeedDaemonReload")
    + _STOPPED_WITH_IT
)
# The specifiers that mean the same in every unit of the system manager.
_FIXED_SPECIFIERS = {
    "C": "/var/cache",
    "E": "/etc",
    "L": "/var/log",
    "S": "/var/lib",
    "T": "/tmp",
    "V": "/var/tmp",
    "h": "/root",
    "t": "/run",
    "u": "root",
}
LOG_LINES = 600  # after a bad flag, some kubelets print 300 lines of usage


def is_running():
    # type: () -> bool
    return os.path.isdir("/run/systemd/system")


def installed_units(patterns):
    # type: (list[str]) -> list[str]
    """Names of service files that match one of the regular expressions."""
    wanted = re.compile(r"(?:%s)\.service$" % "|".join(patterns))
    return sorted({name for place in _UNIT_DIRECTORIES for name in list_directory(place) if wanted.match(name)})


def show(units):
    # type: (list[str]) -> dict[str, dict[str, str]]
    if not units:
        return {}
    shown = {}
    for block in _systemctl(["show", "-p", _PROPERTIES] + units).strip().split("\n\n"):
        properties = dict(line.partition("=")[::2] for line in block.splitlines())
        if properties.get("LoadState") != "not-found" and "Id" in properties:
            shown[properties["Id"]] = properties
    return shown


def unit_files(properties):
    # type: (dict[str, str]) -> list[str]
    """The unit file and its drop-ins as the next boot will read them, also those not yet loaded."""
    unit = properties["Id"]
    drop_ins = {os.path.basename(path): path for path in properties.get("DropInPaths", "").split()}
    fragments = [properties.get("FragmentPath", "")]
    if properties.get("NeedDaemonReload") == "yes":
        fragments[:0] = [os.path.join(place, unit) for place in _UNIT_DIRECTORIES]
    for place in reversed(_UNIT_DIRECTORIES):
        directory = os.path.join(place, unit + ".d")
        for name in list_directory(directory):
            if name.endswith(".conf") and not name.startswith("."):
                drop_ins[name] = os.path.join(directory, name)
    fragment = [path for path in fragments if os.path.exists(path)][:1]
    return fragment + [drop_ins[name] for name in sorted(drop_ins) if os.path.exists(drop_ins[name])]


def specifiers(unit):
    # type: (str) -> dict[str, str]
    """What %N and the like stand for in this unit's files, by letter."""
    name, host = unit.rpartition(".")[0], os.uname()[1]
    prefix, __, instance = name.partition("@")
    of_unit = dict(_FIXED_SPECIFIERS, n=unit, N=name, p=prefix, i=instance, j=prefix.rpartition("-")[2])
    return dict(of_unit, H=host, l=host.partition(".")[0], m=read_kernel_value("/etc/machine-id"))


def with_specifiers(text, meanings):
    # type: (str, dict[str, str]) -> str
    return re.sub(
        r"%(.)", lambda found: "%" if found.group(1) == "%" else meanings.get(found.group(1), found.group()), text
    )


def journal(unit, since=None):
    # type: (str, float | None) -> str
    # Never both: with --since, some releases of systemd take -n for the first lines and not the last.
    extent = ["--since", "@%d" % since] if since else ["-b", "-n", str(LOG_LINES)]
    return run(["journalctl", "-u", unit, "--no-pager", "-o", "cat"] + extent).output


def _unit_names(value):
    # type: (str) -> list[str]
    """Newer releases put a name with a backslash in double quotes."""
    return [word[1:-1].replace("\\\\", "\\") if word.startswith('"') else word for word in value.split()]


def _systemctl(arguments, timeout=60):
    # type: (list[str], float) -> str
    outcome = run(["systemctl"] + arguments, timeout)
    if outcome.status != 0:
        raise NodeError(
            "`systemctl %s` failed: %s" % (arguments[0], outcome.last_line()),
            "Look at the unit on the node with `systemctl status`.",
        )
    return outcome.output


def reload():
    # type: () -> None
    _systemctl(["daemon-reload"], timeout=120)


def has_property(unit, name):
    # type: (str, str) -> bool
    """Distributions carry features back to older releases, so the version does not tell."""
    return is_running() and run(["systemctl", "show", "--all", "-p", name, unit]).output.startswith(name + "=")


def own_text(unit):
    # type: (str) -> str
    """Of the unit's file, without its drop-ins."""
    paths = [os.path.join(place, unit) for place in _UNIT_DIRECTORIES]
    return next((read_kernel_value(path) for path in paths if os.path.isfile(path)), "")


def restart_if_wanted(unit):
    # type: (str) -> None
    """If it runs, or would have but for a condition. One that someone has stopped stays so."""
    shown = _systemctl(["show", "-p", "ActiveState,ConditionResult,ConditionTimestampMonotonic", unit]).split()
    was_skipped = "ConditionResult=no" in shown and "ConditionTimestampMonotonic=0" not in shown
    if was_skipped or "ActiveState=active" in shown:
        run(["systemctl", "reset-failed", unit])  # our restarts would count against its start limit
        _systemctl(["restart", unit])


class SystemdService(object):
    """A kubelet that a unit runs, as its main process or below it."""

    def __init__(self, spec):
        # type: (dict[str, Any]) -> None
        self.unit = spec["unit"]
        self.embedded = spec.get("embedded", False)  # the kubelet is part of the unit's main process
        self.log_file = spec.get("log_file")  # where it logs, if not to the journal

    def _properties(self):
        # type: () -> dict[str, str]
        return next(iter(show([self.unit]).values()), {})

    def kubelet(self):
        # type: () -> list[int] | None
        """The identity of the kubelet's process, if there is one."""
        if self.embedded:
            return processes.identity(int(self._properties().get("MainPID") or 0))
        found = processes.kubelets()
        return found[0]["identity"] if found else None

    def is_wanted(self):
        # type: () -> bool
        """Running or looping, as opposed to stopped on purpose."""
        return self._properties().get("ActiveState") != "inactive"

    def has_failed(self):
        # type: () -> bool
        properties = self._properties()
        return properties.get("ActiveState") == "failed" or properties.get("SubState") == "auto-restart"

    def stop(self):
        # type: () -> None
        _systemctl(["stop", self.unit], timeout=180)

    def dependents(self):
        # type: () -> list[str]
        """The running units that systemd stops with this one, and does not start again with it."""
        seen, running = {self.unit}, []
        shown = show([self.unit])
        while shown:
            lists = [properties.get(key, "") for properties in shown.values() for key in _STOPPED_WITH_IT]
            names = sorted(set(_unit_names(" ".join(lists))) - seen)
            seen.update(names)
            shown = show(names)
            running += [name for name in sorted(shown) if shown[name].get("ActiveState") not in ("inactive", "failed")]
        return running

    def start_dependent(self, unit):
        # type: (str) -> None
        _systemctl(["start", "--no-block", unit])

    def reload(self):
        # type: () -> None
        reload()

    def start(self):
        # type: () -> None
        if self._properties().get("ActiveState") == "failed":
            _systemctl(["reset-failed", self.unit])  # it may have used up its start limit
        _systemctl(["start", "--no-block", self.unit])

    def files(self):
        # type: () -> list[tuple[str, dict[str, str]]]
        """Each file of the unit, with what its specifiers stand for."""
        properties = self._properties()
        return [(path, specifiers(properties["Id"])) for path in unit_files(properties)] if properties else []

    def log(self, since=None):
        # type: (float | None) -> str
        written = self.log_file and os.path.exists(self.log_file) and os.path.getmtime(self.log_file) >= (since or 0)
        return journal(self.unit, since) + (read_end(self.log_file or "") if written else "")
