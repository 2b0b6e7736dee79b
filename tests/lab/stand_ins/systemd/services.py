"""The life of a service: start, restart, give up, stop."""

import asyncio
import os
import signal
import time
import uuid
from pathlib import Path

import unit_files
from processes import Process, log
from unit_files import Command, Definition

WANTED_AT_BOOT = "*.target.wants/*.service"
CLEAN_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGPIPE)
RESTARTS_AFTER = {
    "always": ("success", "exit-code", "signal", "resources"),
    "on-success": ("success",),
    "on-failure": ("exit-code", "signal", "resources"),
    "on-abnormal": ("signal",),
    "on-abort": ("signal",),
}

loaded: dict[str, "Service"] = {}


def enabled() -> set[str]:
    return {link.name for link in unit_files.SEARCH_PATH[0].glob(WANTED_AT_BOOT)}


def find(name: str) -> "Service":
    """A unit keeps its definition until `daemon-reload`, unless it is inactive and nothing wants it."""
    if name not in loaded or loaded[name].is_forgotten():
        loaded[name] = Service(unit_files.load(name))
    return loaded[name]


def naming(name: str, key: str) -> list["Service"]:
    """The loaded units whose `key`, such as Requires, lists this one."""
    return [
        unit for unit in loaded.values() if name in unit.definition.names(f"Unit.{key}") and not unit.is_forgotten()
    ]


def with_dependents(units: list["Service"]) -> list["Service"]:
    """A stop or a restart that is asked for also reaches these, as systemd.unit(5) says."""
    found = list(units)
    for unit in found:
        for key in ("Requires", "Requisite", "BindsTo", "PartOf"):
            found += [other for other in naming(unit.name, key) if other not in found]
    return found


class Failure(Exception):
    """Carries the unit's `Result`."""


class Service:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.name = definition.name
        self.active, self.sub, self.result = "inactive", "dead", "success"
        self.main: Process | None = None
        self.main_status = self.restarts = 0
        self.invocation = ""
        self._starts: list[float] = []
        self._forget_restarts = False
        self._helper: Process | None = None
        self._life: asyncio.Task | None = None
        self._stopping: asyncio.Task | None = None
        self._started: asyncio.Future | None = None

    @property
    def description(self) -> str:
        return self.definition.last("Unit.Description", self.name)

    @property
    def _title(self) -> str:
        return self.name if self.description == self.name else f"{self.name} - {self.description}"

    def is_forgotten(self) -> bool:
        collected = self.active == "failed" and self.definition.last("Unit.CollectMode") == "inactive-or-failed"
        return (self.active == "inactive" or collected) and not self._is_alive() and self.name not in enabled()

    def start(self) -> asyncio.Future:
        """Resolves to whether it started. Between automatic restarts, that is the next one's outcome."""
        if not self._is_alive():
            self._started = asyncio.get_running_loop().create_future()
            self._life = asyncio.create_task(self._live(self._stopping))
        return asyncio.shield(self._started)

    def stop(self) -> asyncio.Future:
        if self._is_alive() or not self._stopping:
            life, self._life = self._life, None
            if life:
                life.cancel()
                self._report_start(False)
            self._stopping = asyncio.create_task(self._stop(self._stopping))
        return asyncio.shield(self._stopping)

    def reset_failed(self) -> None:
        self._starts, self.restarts, self.result = [], 0, "success"
        if self.active == "failed":
            self.active, self.sub = "inactive", "dead"

    def _is_alive(self) -> bool:
        return bool(self._life) and not self._life.done()

    def _report_start(self, started: bool) -> None:
        if not self._started.done():
            self._started.set_result(started)
            if started:
                log(self.name, f"{'Finished' if self.definition.type == 'oneshot' else 'Started'} {self._title}.")

    async def _live(self, stopping: asyncio.Task | None) -> None:
        if stopping:
            await asyncio.shield(stopping)
        await self._wait_for_others()
        conditions = self.definition.all("Unit.ConditionPathExists")
        if any(Path(path.lstrip("!")).exists() == path.startswith("!") for path in conditions):
            self._started.set_result(True)  # skipped, which is no failure
            return
        if self._forget_restarts:
            self.restarts, self._forget_restarts = 0, False
        while self._may_start():
            try:
                await self._run()
            except Failure as failure:
                self.result = str(failure)
            await self._clean_up()
            self._report_start(self.result == "success")
            if self.result not in RESTARTS_AFTER.get(self.definition.last("Service.Restart"), ()):
                break
            self.active, self.sub = "activating", "auto-restart"
            self._started = asyncio.get_running_loop().create_future()
            await asyncio.sleep(self.definition.seconds("Service.RestartSec", "100ms"))
            self.restarts += 1
            log(self.name, f"{self.name}: Scheduled restart job, restart counter is at {self.restarts}.")
            log(self.name, f"Stopped {self._title}.")
        self._report_start(False)
        self._rest()

    async def _wait_for_others(self) -> None:
        for name in (name for key in ("Wants", "Requires", "BindsTo") for name in self.definition.names(f"Unit.{key}")):
            if name.endswith(".service") and find(name).definition.load_state == "loaded":
                find(name).start()
        for other in list(loaded.values()):
            ordered = other.name in self.definition.names("Unit.After")
            ordered |= self.name in other.definition.names("Unit.Before")
            if ordered and other._is_alive() and other.sub != "auto-restart":
                await asyncio.shield(other._started)

    def _may_start(self) -> bool:
        unit = self.definition
        old_spelling = unit.last("Unit.StartLimitInterval", unit.last("Service.StartLimitInterval", "10"))
        interval = unit.seconds("Unit.StartLimitIntervalSec", old_spelling)
        burst = int(unit.last("Unit.StartLimitBurst", unit.last("Service.StartLimitBurst", "5")))
        now = time.monotonic()
        self._starts = [moment for moment in self._starts if now - moment < interval] + [now]
        if len(self._starts) <= burst:
            return True
        log(self.name, f"{self.name}: Start request repeated too quickly.")
        if self.result == "success":
            self.result = "start-limit-hit"
        return False

    async def _run(self) -> None:
        self.result, self.invocation = "success", uuid.uuid4().hex
        self.active, self.sub = "activating", "start-pre"
        await self._run_helpers("ExecStartPre")
        self.sub = "start"
        oneshot = self.definition.type == "oneshot"
        for command in map(Command.parse, self.definition.all("Service.ExecStart")):
            self.main = self._spawn(command)
            if oneshot:
                await self._wait_for_main(command)
        self.sub = "start-post"
        await self._run_helpers("ExecStartPost")
        if not oneshot:
            self.active, self.sub = "active", "running"
            self._report_start(True)
            await self._wait_for_main(command)
        if self.definition.is_true("Service.RemainAfterExit"):
            self.active, self.sub = "active", "exited"
            self._report_start(True)
            await asyncio.Future()

    def _spawn(self, command: Command) -> Process:
        try:
            own = self.definition.environment()
        except OSError as error:
            log(self.name, f"{self.name}: Failed to load environment files: {error.strerror}")
            raise Failure("resources") from error
        variables = {**os.environ, "INVOCATION_ID": self.invocation, **own}
        if self.main:
            variables["MAINPID"] = str(self.main.pid)
        directory = self.definition.last("Service.WorkingDirectory", "/").lstrip("-")
        return Process(self.name, command.arguments(variables), variables, directory)

    async def _wait_for_main(self, command: Command | None = None) -> None:
        status = await self.main.wait()
        self._signal(self.main, signal.SIGTERM)  # whatever it left behind
        self.main, self.main_status = None, abs(status)
        if -status not in CLEAN_SIGNALS:
            self._check("Main", status, command)

    async def _run_helpers(self, key: str) -> None:
        for command in map(Command.parse, self.definition.all(f"Service.{key}")):
            self._helper = self._spawn(command)
            status = await self._helper.wait()
            self._helper = None
            self._check("Control", status, command)

    def _check(self, role: str, status: int, command: Command | None) -> None:
        if status == 0 or (command and "-" in command.prefixes):
            return
        if status < 0:
            how = f"code=killed, status={-status}/{signal.Signals(-status).name[3:]}"
        else:
            how = (
                f"code=exited, status={status}/{ {1: 'FAILURE', 2: 'INVALIDARGUMENT', 203: 'EXEC'}.get(status, 'n/a') }"
            )
        log(self.name, f"{self.name}: {role} process exited, {how}")
        raise Failure("signal" if status < 0 else "exit-code")

    def _signal(self, process: Process, number: int) -> None:
        process.kill(number, group=self.definition.last("Service.KillMode") != "process")

    async def _stop(self, earlier: asyncio.Task | None) -> None:
        if earlier:
            await earlier
        if self.sub == "auto-restart":
            self.active, self.sub = "inactive", "dead"
        if self.active in ("inactive", "failed"):
            return
        log(self.name, f"Stopping {self._title}...")
        was_active = self.active == "active"
        self.active, self.sub = "deactivating", "stop"
        if was_active:
            await self._note_failure(self._run_helpers("ExecStop"))
        await self._clean_up()
        self._rest()
        log(self.name, f"Stopped {self._title}.")

    async def _clean_up(self) -> None:
        self.active, self.sub = "deactivating", "stop-sigterm"
        if self._helper:
            self._helper.kill(signal.SIGKILL, group=True)
        if self.main:
            self._signal(self.main, signal.SIGTERM)
            self._signal(self.main, signal.SIGCONT)
            patience = self.definition.seconds("Service.TimeoutStopSec", "90") or None
            try:
                await asyncio.wait_for(self.main.wait(), patience)
            except asyncio.TimeoutError:
                self.result = "timeout"
                self._signal(self.main, signal.SIGKILL)
            await self._note_failure(self._wait_for_main())
        self.sub = "stop-post"
        await self._note_failure(self._run_helpers("ExecStopPost"))
        outcome = "Deactivated successfully" if self.result == "success" else f"Failed with result '{self.result}'"
        log(self.name, f"{self.name}: {outcome}.")

    async def _note_failure(self, step) -> None:
        try:
            await step
        except Failure as failure:
            if self.result == "success":
                self.result = str(failure)

    def _rest(self) -> None:
        self._forget_restarts = True
        self.active, self.sub = ("inactive", "dead") if self.result == "success" else ("failed", "failed")
