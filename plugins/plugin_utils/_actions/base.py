"""What all our action plugins share: checked options in, plain data or one clear error out."""

from __future__ import annotations

import base64
import itertools
import json
import os
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible.utils.unsafe_proxy import wrap_var

from ...module_utils._node import own_code
from .._common.errors import CpuManagerError
from .._node.connection import NODE_FAILED, PROGRESS_SECONDS, UNREACHABLE


def plain(value: Any) -> Any:
    """Drop Ansible's tagged and lazy subclasses, which YAML and type checks trip over."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return json.loads(json.dumps(value))
    return str(value)


def _packed(value: Any) -> str:
    return base64.b64encode(zlib.compress(json.dumps(value).encode())).decode()


_NODE_CODE = _packed({name: source.decode() for name, source in own_code.sources().items()})


class Action(ActionBase):
    """Subclasses give `argument_spec` and `perform`."""

    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {}
    _supports_check_mode = True
    _supports_async = False

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        self.task_vars = task_vars or {}
        self._facts: dict[str, Any] = {}
        try:
            result.update({"changed": False, **self.perform(self._options())})
        except CpuManagerError as error:
            result.update(failed=True, msg=str(error), findings=[found.as_dict() for found in error.findings()])
        finally:
            self._remove_remote_tmp()
        if self._facts:
            result["ansible_facts"] = self._facts
        # Before 2.19 an action's strings are templated again, and ours carry text from nodes and clusters.
        return wrap_var(result)

    @property
    def host(self) -> str:
        return str(self.task_vars.get("inventory_hostname", ""))

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def diff_mode(self) -> bool:
        return bool(self._task.diff)

    def environment(self) -> dict[str, str]:
        """The controller's environment under the task's `environment:`, which Ansible gives only to modules."""
        declared: dict[str, Any] = {}
        self._compute_environment_string(declared)
        return {**os.environ, **{str(name): str(value) for name, value in plain(declared).items()}}

    def progress(self, line: str, color: str | None = None) -> None:
        # A callback that prints JSON must have standard output to itself.
        Display().display(line, color=color, stderr="json" in constants.DEFAULT_STDOUT_CALLBACK.rpartition(".")[2])

    @contextmanager
    def showing_progress(self, what: str) -> Iterator[None]:
        """For a wait on the node, which can say nothing until it ends."""
        done = threading.Event()

        def show() -> None:
            for seconds in itertools.count(PROGRESS_SECONDS, PROGRESS_SECONDS):
                if done.wait(PROGRESS_SECONDS):
                    return
                self.progress(f"  ... {self.host}: {what}, {seconds} s")

        threading.Thread(target=show, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def call_node(self, handler: str, **request: Any) -> dict[str, Any]:
        """Run `handle` of that file of the node code on the host. Its answer holds file text, so it is never logged."""
        # One opaque string: Ansible would otherwise mask, template or replace parts of it.
        payload = {"parcel": f"{_NODE_CODE} {_packed({'handler': handler, 'request': request})}"}
        try:
            with self._unlogged():
                answer = self._execute_module("nodeops.cpu_manager._node", payload, task_vars=self.task_vars)
        except AnsibleConnectionFailure as error:
            raise CpuManagerError(
                f"The host cannot be reached: {str(error).strip()}",
                "Check its address and SSH login, or leave it out of the target, and run again.",
                UNREACHABLE,
            ) from None
        except AnsibleError as error:
            raise CpuManagerError(str(error).strip(), "Check `become` for this host.", NODE_FAILED) from None
        # Handing on the discovered interpreter saves every later task a round trip.
        self._facts.update(answer.get("ansible_facts") or {})
        if "answer" in answer:
            return json.loads(answer["answer"])
        reason = str(answer.get("msg") or "").strip().partition("\n")[0]
        detail = str(answer.get("module_stderr") or "").strip().rpartition("\n")[2]
        raise CpuManagerError(
            f"{reason} {detail}".strip(),
            answer.get("remedy") or "Check that the host has Python and that `become` works, and run again.",
            NODE_FAILED,
        )

    @contextmanager
    def _unlogged(self) -> Iterator[None]:
        """-vvv prints a module's whole output unless no_log is set, and ANSIBLE_DEBUG prints it even then."""
        context = self._connection._play_context
        earlier = context.no_log, constants.DEFAULT_DEBUG
        context.no_log, constants.DEFAULT_DEBUG = True, False
        try:
            yield
        finally:
            context.no_log, constants.DEFAULT_DEBUG = earlier

    def _options(self) -> dict[str, Any]:
        checked = ArgumentSpecValidator(self.argument_spec).validate(plain(self._task.args))
        if checked.error_messages:
            raise CpuManagerError(
                f"Bad options: {'; '.join(checked.error_messages).rstrip('.')}.",
                f"See `ansible-doc {self._task.resolved_action or self._task.action}`.",
            )
        return checked.validated_parameters

    def _remove_remote_tmp(self) -> None:
        try:
            if self._connection._shell.tmpdir:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        except AnsibleConnectionFailure:
            pass  # The result already says that the host is gone.
