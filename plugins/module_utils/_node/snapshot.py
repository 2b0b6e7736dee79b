"""Everything that the controller needs to know of a node, read in one visit. Nothing is changed or judged here.

The controller names the units, files and directories that any flavor may use. The node follows what those mention:
environment files, --config, --config-dir and --root-dir.
"""

from __future__ import absolute_import, division, print_function

import glob
import os
import re
import time

from . import kernel_values, processes, services, systemd
from .commands import run
from .containers import read_containers, read_pod_names
from .errors import NodeError
from .files import decode, digest, list_directory, native, read_bytes, read_end, read_kernel_value
from .hardware import expand, read_hardware
from .journal import Journal, boot_id
from .watch import socket_stamp

MYPY = False
if MYPY:
    from typing import Any

_DEFAULT_ROOT_DIRECTORY = "/var/lib/kubelet"
_STATE_FILES = ("cpu_manager_state", "memory_manager_state")
_PATH_FLAG = re.compile(r"""\b(config|config[-_]dir|root[-_]dir)(?:=|\s+)["']?(/[^\s"'\\$]+)(?![^\s"'\\])""")
_ENVIRONMENT_FILE = re.compile(r"^\s*EnvironmentFile\s*=\s*-?(/.*?)\s*$", re.MULTILINE)
_KUBELET_BINARY = re.compile(r"""(?<![^\s"'=@+!:-])/[^\s"'\\:]*/(?:kubelet|hyperkube)(?![^\s"'\\])""")
_MANIFEST_PATH = re.compile(r"""(?:staticPodPath"?\s*:|pod-manifest-path[=\s])\s*["']?(/[^\s"',]+)""")
_SETTLED_SECONDS = 60  # a younger process may be in a crash loop, so its log is read too
_MAX_DIRECTORY_ENTRIES = 2000


def handle(request):
    # type: (dict[str, Any]) -> dict[str, Any]
    journal = Journal()
    _wait_for_transaction(journal, request["wait_for_transaction"])
    _wait_for_cpusets(request.get("expected_cpusets", []), request.get("cpuset_timeout", 0))

    reader = Reader()
    kubelets = processes.kubelets()
    units = _read_units(reader, request["units"], kubelets)
    for process in kubelets:
        arguments = " ".join(process["argv"])
        reader.follow(arguments)
        paths = {"root-dir": _DEFAULT_ROOT_DIRECTORY}
        paths.update((flag.replace("_", "-"), path) for flag, path in _PATH_FLAG.findall(arguments))
        process["foreign_paths"] = processes.foreign_paths(process["identity"][0], sorted(paths.values()))
    for path in request["files"]:
        reader.follow(reader.read(path))
    for path in request["directories"]:
        reader.read_directory(path)
    for path in request["root_directories"]:
        reader.read_state(path)
    history = _describe_journal(journal, request.get("with_backups", False), request.get("rollback", "each"))
    for path in history["backups"]:
        reader.read(path)

    sections = services.sections(reader)
    in_container = kubelets and (sections["kubelet_container"] or {}).get("running")
    versions_by_file = dict(request.get("known_versions") or {})
    core = {
        "now": time.time(),
        "root": os.geteuid() == 0,
        "hostname": os.uname()[1],
        "boot_id": boot_id(),
        "machine_id": read_kernel_value("/etc/machine-id"),
        "hardware": read_hardware(),
        "kernel_values": kernel_values.read_all(request["kernel_values"]),
        "units": units,
        "kubelets": kubelets,
        "versions": _versions(reader, units, kubelets, request["binaries"], versions_by_file),
        "versions_by_file": versions_by_file,
        "markers": [path for path in request["markers"] if os.path.exists(path)],
        "files": reader.files,
        "directories": reader.directories,
        "manifests": _read_manifests(reader, kubelets),
        "logs": {path: _log_of_this_boot(path) for path in request["logs"]},
        "socket_made": (socket_stamp(kubelets[0]["identity"][0] if in_container else None) or [0, 0])[1],
        "containers": read_containers(),
        "pod_names": read_pod_names(),
        "journal": history,
    }
    if request.get("neighbours_seconds"):
        sections["neighbours"] = services.load("neighbours.read_neighbours")(request["neighbours_seconds"])
    if any(os.path.exists(path) for path in request.get("isolation_if", ())):
        sections["isolation"] = services.load("isolation.describe")()
    return dict(core, **sections)


class Reader(object):
    """A file that cannot be read is noted, and becomes an error only if the controller needs it."""

    def __init__(self):
        # type: () -> None
        self.files = {}  # type: dict[str, dict[str, Any]]
        self.directories = {}  # type: dict[str, dict[str, Any] | None]

    def read(self, path):
        # type: (str) -> str
        if path not in self.files:
            try:
                content = read_bytes(path)
                self.files[path] = {
                    "text": None if content is None else decode(content),
                    "sha256": digest(content),
                    "modified": None if content is None else os.path.getctime(native(path)),
                }
            except NodeError as error:
                self.files[path] = {"error": error.message, "remedy": error.remedy}
        return self.files[path].get("text") or ""

    def read_directory(self, path):
        # type: (str) -> None
        if path in self.directories:
            return
        self.directories[path] = None
        if not os.path.isdir(native(path)):
            return
        found = []  # type: list[str]
        for parent, __, names in os.walk(native(path)):
            found.extend(os.path.join(parent, name) for name in names)
            if len(found) > _MAX_DIRECTORY_ENTRIES:
                raise NodeError("%s holds too many files to be configuration." % path, "Check that path.")
        self.directories[path] = {"files": sorted(found)}
        for file_path in found:
            if file_path.endswith((".conf", ".yaml", ".yml")):
                self.read(file_path)

    def read_state(self, root_directory):
        # type: (str) -> None
        for name in _STATE_FILES:
            self.read(os.path.join(os.path.normpath(root_directory), name))

    def read_unit_file(self, path, specifiers):
        # type: (str, dict[str, str]) -> None
        text = systemd.with_specifiers(self.read(path), specifiers)
        self.follow(text)
        for pattern in _ENVIRONMENT_FILE.findall(text):
            for environment_file in glob.glob(pattern) if glob.has_magic(pattern) else [pattern]:
                self.follow(self.read(environment_file))

    def follow(self, text):
        # type: (str) -> None
        for flag, path in _PATH_FLAG.findall(text):
            if flag == "config":
                self.read(path)
            elif flag.startswith("config"):
                self.read_directory(path)
            else:
                self.read_state(path)


def _read_units(reader, patterns, kubelets):
    # type: (Reader, list[str], list[dict[str, Any]]) -> dict[str, dict[str, Any]]
    if not systemd.is_running():
        return {}
    for process in kubelets:  # a unit of any name, if it is running
        cgroups = read_kernel_value("/proc/%d/cgroup" % process["identity"][0])
        patterns = patterns + [re.escape(name) for name in re.findall(r"/([^/\n]+)\.service$", cgroups, re.MULTILINE)]

    units = {}
    for name, properties in systemd.show(systemd.installed_units(patterns)).items():
        paths, specifiers = systemd.unit_files(properties), systemd.specifiers(name)
        for path in paths:
            reader.read_unit_file(path, specifiers)
        main = processes.describe(int(properties.get("MainPID") or 0))
        settled = main and all(time.time() - process["started"] > _SETTLED_SECONDS for process in [main] + kubelets)
        units[name] = {
            "properties": properties,
            "files": paths,
            "specifiers": specifiers,
            "main": main,
            "log": "" if settled and kubelets else systemd.journal(name),
        }
    return units


def _log_of_this_boot(path):
    # type: (str) -> str
    is_current = os.path.exists(native(path)) and os.path.getmtime(native(path)) >= processes.booted_at()
    return read_end(path) if is_current else ""


def _read_manifests(reader, kubelets):
    # type: (Reader, list[dict[str, Any]]) -> dict[str, dict[str, str]]
    """Static pod manifests, by directory and path."""
    texts = [reader.read(path) for path in reader.files] + [" ".join(process["argv"]) for process in kubelets]
    manifests = {}
    for directory in {os.path.normpath(path) for text in texts for path in _MANIFEST_PATH.findall(text)}:
        paths = [os.path.join(directory, name) for name in list_directory(directory) if not name.startswith(".")]
        manifests[directory] = {path: Reader().read(path) for path in paths}
    return manifests


def _versions(reader, units, kubelets, binaries, answers):
    # type: (Reader, dict[str, dict[str, Any]], list[dict[str, Any]], list[str], dict[str, str]) -> dict[str, str]
    """`--version` of the kubelets that units name or run. After a package upgrade the two differ.

    Asking is the slowest part of a snapshot, so `answers` keeps what each file said, also from visit to visit.
    """
    programs = list(binaries)
    for unit in units.values():
        for path in unit["files"]:
            programs += _KUBELET_BINARY.findall(reader.read(path))
        for process in kubelets:
            if unit["main"] and unit["main"]["identity"][0] in process["ancestors"]:
                programs.append("/proc/%d/exe" % process["identity"][0])

    versions = dict.fromkeys(binaries, "")
    for program in programs:
        try:
            status = os.stat(program)
        except OSError:
            continue
        if os.path.isfile(program):
            key = "%d:%d:%d" % (status.st_dev, status.st_ino, status.st_ctime)
            if not answers.get(key):
                answers[key] = run([program, "--version"]).output[:500]
            versions[program] = answers[key]
    return versions


def _describe_journal(journal, with_backups, scope="each"):
    # type: (Journal, bool, str) -> dict[str, Any]
    records = journal.records()
    last_change = journal.last_change()
    change, backups = last_change.data if last_change else None, {}
    if last_change and with_backups:
        change, contents = journal.summed_up(last_change, scope)
        backups = {path: None if content is None else decode(content) for path, content in contents.items()}
    return {
        "running": any(record.running for record in records),
        "interrupted": [record.data["id"] for record in records if record.left_half_done and not record.running],
        "last": records[-1].data if records else None,
        "last_change": change,
        "rolled_back": bool(last_change and journal.has_rollback_after(last_change)),
        "this_boot": [
            {key: value for key, value in record.data.items() if key not in ("log", "rollback_log")}
            for record in records
            if record.data["boot_id"] == boot_id()
        ],
        "backups": backups,
    }


def _wait_for_transaction(journal, timeout):
    # type: (Journal, float) -> None
    """One may outlive its controller, and what it leaves is what the next run must plan from."""
    deadline = time.time() + timeout
    while time.time() < deadline and any(record.running for record in journal.records()):
        time.sleep(0.2)


def _wait_for_cpusets(expected, timeout):
    # type: (list[dict[str, Any]], float) -> None
    """The kubelet moves containers that are running only at its next reconcile period."""
    wanted = {(pin["pod_uid"], pin["container"]): pin["cpus"] for pin in expected}
    deadline = time.time() + timeout
    while wanted and time.time() < deadline:
        real = {(found["pod_uid"], found["container"]): expand(found["cpus"]) for found in read_containers()}
        if all(real.get(key) in (None, [], cpus) for key, cpus in wanted.items()):
            return
        time.sleep(0.5)
