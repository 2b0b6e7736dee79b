"""What `systemctl` and `systemd-run` do. An option or verb that the stand-in lacks is an error, never ignored."""

import argparse
import asyncio
import fnmatch
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path

import services
import unit_files
from services import Service

REBOOT = 75  # the exit status that makes the sandbox boot again
READ_ONLY_VERBS = ("show", "cat", "status", "is-active", "is-failed", "is-enabled", "list-units", "list-unit-files")
REVERSE_DEPENDENCIES = {
    "RequiredBy": "Requires",
    "RequisiteOf": "Requisite",
    "WantedBy": "Wants",
    "BoundBy": "BindsTo",
    "ConsistsOf": "PartOf",
}
UNIT_KEYS = ("Description", "After", "Before", "Wants", "Requires", "CollectMode", "StartLimitIntervalSec")


@dataclass
class Reply:
    status: int = 0
    lines: list[str] = field(default_factory=list)


class Refusal(Exception):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Parser(argparse.ArgumentParser):
    def error(self, message: str):
        raise Refusal(f"{self.prog} (stand-in): {message}")

    def switches(self, *names: str) -> None:
        for name in names:
            self.add_argument(*name.split(), action="store_true")


SYSTEMCTL = Parser(prog="systemctl", add_help=False)
SYSTEMCTL.add_argument("verb", nargs="?", default="list-units")
SYSTEMCTL.add_argument("units", nargs="*")
SYSTEMCTL.add_argument("-p", "--property", action="append", default=[])
SYSTEMCTL.add_argument("-s", "--signal", default="TERM")
SYSTEMCTL.add_argument("-t", "--type", choices=["service"])
SYSTEMCTL.add_argument("--kill-who", "--kill-whom", choices=["main", "all"], default="all")
SYSTEMCTL.switches("-q --quiet", "-a --all", "-l --full", "--now", "--value", "--plain")
SYSTEMCTL.switches("--no-block", "--no-pager", "--no-legend", "--no-ask-password")

SYSTEMD_RUN = Parser(prog="systemd-run", add_help=False)
SYSTEMD_RUN.add_argument("-u", "--unit")
SYSTEMD_RUN.add_argument("--description")
SYSTEMD_RUN.add_argument("-p", "--property", action="append", default=[])
SYSTEMD_RUN.add_argument("-E", "--setenv", action="append", default=[])
SYSTEMD_RUN.switches("-q --quiet", "-G --collect", "-r --remain-after-exit", "--no-block")
SYSTEMD_RUN.add_argument("command", nargs=argparse.REMAINDER)


async def run(program: str, arguments: list[str], uid: int) -> Reply:
    if program == "systemd-run":
        verb, options = program, SYSTEMD_RUN.parse_args(arguments)
    else:
        options = SYSTEMCTL.parse_intermixed_args(arguments if program == "systemctl" else [program])
        verb = options.verb
    if verb not in VERBS:
        raise Refusal(f"systemctl (stand-in): unknown command verb {verb}")
    if uid != 0 and verb not in READ_ONLY_VERBS:
        raise Refusal(f"Failed to {verb}: Access denied")
    return await VERBS[verb](options) or Reply()


def _full_name(name: str) -> str:
    return name if name.endswith((".service", "*")) else f"{name}.service"


def _units(options) -> list[Service]:
    return [services.find(_full_name(name)) for name in options.units]


def _startable(options) -> list[Service]:
    problems = {"not-found": "not found", "masked": "is masked", "bad-setting": "has a bad unit file setting"}
    for unit in _units(options):
        if problem := problems.get(unit.definition.load_state):
            status = 5 if problem == "not found" else 1
            raise Refusal(f"Failed to {options.verb} {unit.name}: Unit {unit.name} {problem}.", status)
    return _units(options)


async def _start_all(units: list[Service], no_block: bool) -> None:
    for unit, job in [(unit, unit.start()) for unit in units]:
        if not no_block and not await job:
            raise Refusal(f"Job for {unit.name} failed because the control process exited with error code.")


async def start(options):
    await _start_all(_startable(options), options.no_block)


async def restart(options):
    asked = _startable(options)
    units = [unit for unit in services.with_dependents(asked) if unit in asked or unit.active == "active"]
    for unit in units:
        unit.stop()
    await _start_all(units, options.no_block)


async def stop(options):
    for unit in _units(options):
        if unit.definition.load_state == "not-found" and unit.active == "inactive":
            raise Refusal(f"Failed to stop {unit.name}: Unit {unit.name} not loaded.", 5)
        jobs = [each.stop() for each in reversed(services.with_dependents([unit]))]
        if not options.no_block:
            await asyncio.gather(*jobs)


async def kill(options):
    name = options.signal.removeprefix("SIG")
    for unit in _units(options):
        if unit.main:
            unit.main.kill(int(name) if name.isdigit() else signal.Signals[f"SIG{name}"], options.kill_who == "all")


async def reset_failed(options):
    for unit in _units(options) or services.loaded.values():
        if options.units and unit.is_forgotten():
            raise Refusal(f"Failed to reset failed state of unit {unit.name}: Unit {unit.name} not loaded.")
        unit.reset_failed()


async def daemon_reload(_options):
    for unit in services.loaded.values():
        if not unit.definition.transient:
            unit.definition = unit_files.load(unit.name)


async def enable(options):
    for name in map(_full_name, options.units):
        definition = unit_files.load(name)
        if not definition.fragment:
            raise Refusal(f"Failed to enable unit: Unit file {name} does not exist.")
        for target in definition.names("Install.WantedBy"):
            link = unit_files.SEARCH_PATH[0] / f"{target}.wants" / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(definition.fragment)
    await daemon_reload(options)
    if options.now:
        await start(options)


async def disable(options):
    for unit in _units(options):
        for link in unit_files.SEARCH_PATH[0].glob(services.WANTED_AT_BOOT):
            if link.name == unit.name:
                link.unlink()
    await daemon_reload(options)
    if options.now:
        await stop(options)


def _file_state(definition: unit_files.Definition) -> str:
    if definition.transient or definition.load_state in ("not-found", "masked"):
        return {"not-found": "", "masked": "masked"}.get(definition.load_state, "transient")
    if definition.name in services.enabled():
        return "enabled"
    return "disabled" if definition.all("Install.WantedBy") else "static"


def _answer(options, states: list[str], good: tuple[str, ...], otherwise: int) -> Reply:
    return Reply(0 if set(states) & set(good) else otherwise, [] if options.quiet else states)


async def is_active(options):
    return _answer(options, [unit.active for unit in _units(options)], ("active",), 3)


async def is_failed(options):
    return _answer(options, [unit.active for unit in _units(options)], ("failed",), 1)


async def is_enabled(options):
    states = [_file_state(unit.definition) for unit in _units(options)]
    if "" in states:
        raise Refusal(f"Failed to get unit file state for {_full_name(options.units[0])}: No such file or directory")
    return _answer(options, states, ("enabled", "static"), 1)


def _related(unit: Service, key: str) -> list[str]:
    links = unit_files.SEARCH_PATH[0].glob(services.WANTED_AT_BOOT) if key == "Wants" else ()
    targets = [link.parent.stem for link in links if link.name == unit.name]
    return targets + [other.name for other in services.naming(unit.name, key)]


def _properties(unit: Service) -> list[tuple[str, object]]:
    """In systemd's order, which is not the order asked for. An empty list of structures has no line."""
    definition = unit.definition
    environment = [f"{name}={value}" for name, value in definition.unit_environment().items()]
    commands = map(unit_files.Command.parse, definition.all("Service.ExecStart"))
    return [
        ("Type", definition.type if definition.fragment else ""),
        ("Restart", definition.last("Service.Restart", "no")),
        ("MainPID", unit.main.pid if unit.main else 0),
        ("Result", unit.result),
        ("NRestarts", unit.restarts),
        ("ExecMainStatus", 0 if unit.main else unit.main_status),
        *(("ExecStart", f"{{ path={each.words[0]} ; argv[]={' '.join(each.words)} }}") for each in commands),
        ("Environment", " ".join(unit_files.quote(word) if " " in word else word for word in environment)),
        *(
            ("EnvironmentFiles", f"{path.lstrip('-')} (ignore_errors={'yes' if path[0] == '-' else 'no'})")
            for path in definition.all("Service.EnvironmentFile")
        ),
        ("Id", unit.name),
        *((shown, " ".join(_related(unit, key))) for shown, key in REVERSE_DEPENDENCIES.items()),
        ("Description", unit.description),
        ("LoadState", definition.load_state),
        ("ActiveState", unit.active),
        ("SubState", unit.sub),
        ("FragmentPath", definition.fragment or ""),
        ("DropInPaths", " ".join(map(str, definition.drop_ins))),
        ("UnitFileState", _file_state(definition)),
        ("NeedDaemonReload", "yes" if definition.is_stale() else "no"),
        ("InvocationID", unit.invocation),
    ]


async def show(options):
    wanted = {name for names in options.property for name in names.split(",")}
    lines = []
    for unit in _units(options):
        shown = [(name, value) for name, value in _properties(unit) if name in wanted or not wanted]
        lines += [str(value) if options.value else f"{name}={value}" for name, value in shown] + [""]
    return Reply(0, lines[:-1])


async def status(options):
    units = _units(options)
    lines = [f"{unit.name} - {unit.description}\n     Active: {unit.active} ({unit.sub})" for unit in units]
    return Reply(0 if all(unit.active == "active" for unit in units) else 3, lines)


async def cat(options):
    lines = []
    for name in map(_full_name, options.units):
        definition = unit_files.load(name)
        if not definition.fragment:
            raise Refusal(f"No files found for {name}.")
        for path in (definition.fragment, *definition.drop_ins):
            lines += [f"# {path}", *path.read_text().splitlines(), ""]
    return Reply(0, lines[:-1])


def _matching(options, names) -> list[str]:
    patterns = [_full_name(pattern) for pattern in options.units] or ["*"]
    return sorted(name for name in names if any(fnmatch.fnmatch(name, pattern) for pattern in patterns))


async def list_units(options):
    lines = [] if options.no_legend else ["UNIT LOAD ACTIVE SUB DESCRIPTION"]
    for unit in (services.loaded[name] for name in _matching(options, services.loaded)):
        if not unit.is_forgotten() and (options.all or unit.active != "inactive"):
            lines.append(f"{unit.name} {unit.definition.load_state} {unit.active} {unit.sub} {unit.description}")
    return Reply(0, lines)


async def list_unit_files(options):
    names = _matching(options, {path.name for base in unit_files.SEARCH_PATH for path in base.glob("*.service")})
    return Reply(0 if names else 1, [f"{name} {_file_state(unit_files.load(name))} enabled" for name in names])


async def reboot(_options):
    asyncio.get_running_loop().call_later(0.5, os._exit, REBOOT)  # time for the caller to hear back


async def systemd_run(options):
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise Refusal("Command line to execute required.")
    name = _full_name(options.unit or f"run-r{os.urandom(16).hex()}")
    existing = services.find(name)
    if existing.definition.fragment:
        raise Refusal(f"Failed to start transient service unit: Unit {name} already exists.")

    definition = unit_files.Definition(name, Path("/run/systemd/transient", name), transient=True)
    definition.assign("Unit.Description", options.description or " ".join(command))
    definition.assign("Unit.CollectMode", "inactive-or-failed" if options.collect else "")
    definition.assign("Service.RemainAfterExit", "yes" if options.remain_after_exit else "")
    definition.assign("Service.ExecStart", " ".join(map(unit_files.quote, command)))
    for assignment in options.setenv:
        definition.assign("Service.Environment", unit_files.quote(assignment))
    for assignment in options.property:
        key, _, value = assignment.partition("=")
        definition.assign(f"{'Unit' if key in UNIT_KEYS else 'Service'}.{key}", value)
    services.loaded[name] = Service(definition)
    await _start_all([services.loaded[name]], options.no_block)


_HANDLERS = [start, restart, stop, kill, reset_failed, daemon_reload, enable, disable, reboot, systemd_run]
_HANDLERS += [is_active, is_failed, is_enabled, show, status, cat, list_units, list_unit_files]
VERBS = {handler.__name__.replace("_", "-"): handler for handler in _HANDLERS}
