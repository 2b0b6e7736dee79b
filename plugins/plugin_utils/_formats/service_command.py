"""The command line that a systemd service builds from its unit, drop-ins and environment files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .argument_variables import check_name
from .env_file import read_assignments, set_variable
from .exec_start import expand_exec_start
from .text import malformed, not_editable
from .unit_syntax import Specifiers, Units, directives, set_unit_variable, unit_assignments
from .word_edits import Texts, append_words, extend_variable, patch_words
from .words import Assignment, Word, split_words, text_of


@dataclass(frozen=True)
class ServiceFiles:
    units: Units = field(repr=False)
    env_files: Mapping[str, str | None] = field(repr=False)  # None, or no entry, for a file that does not exist.
    specifiers: Specifiers = field(default_factory=dict, repr=False)

    def with_texts(self, texts: Mapping[str, str]) -> ServiceFiles:
        """The service after these files are written."""
        units = [(path, texts.get(path, text)) for path, text in self.units]
        others = {path: text for path, text in texts.items() if path not in dict(self.units)}
        return ServiceFiles(units, {**self.env_files, **others}, self.specifiers)


class Origin(NamedTuple):
    path: str
    variable: str | None


@dataclass(frozen=True)
class Command:
    argv: list[str] = field(repr=False)
    origins: list[Origin]  # One for each word of argv.
    environment: dict[str, str] = field(repr=False)
    variables: list[str]  # Those that ExecStart splits into words, in order.
    assigned_in: dict[str, str]  # By variable, the file whose assignment wins.


def environment_file_paths(units: Units, specifiers: Specifiers | None = None) -> list[str]:
    """In the order that they are read. A path may be a wildcard pattern."""
    paths = (text_of(each.value).removeprefix("-") for each in directives(units, "EnvironmentFile", specifiers))
    return [path for path in paths if path.startswith("/")]


def lasting_environment_files(files: ServiceFiles) -> list[str]:
    """Those that a new assignment can go to, in the order that they are read."""
    paths = environment_file_paths(files.units, files.specifiers)
    return [path for path in paths if not _is_pattern(path) and not is_volatile(path)]


def is_volatile(path: str) -> bool:
    """Is it gone after a reboot?"""
    return path.startswith(("/run/", "/var/run/"))


def read_command(files: ServiceFiles) -> Command:
    assignments = _assignments(files)
    expansion = expand_exec_start(files.units, assignments, files.specifiers)
    return Command(
        [word.text for word in expansion.words],
        [_origin(word) for word in expansion.words],
        {name: text_of(assignment.value) for name, assignment in assignments.items()},
        expansion.variables,
        {name: assignment.path for name, assignment in assignments.items()},
    )


def patch_command(files: ServiceFiles, patch: Mapping[str, Any], variable: str | None = None) -> dict[str, str]:
    """The files that change. New flags go into `variable`, or without one to the end of ExecStart."""

    def read(texts: Texts) -> list[Word]:
        service = files.with_texts(texts)
        return expand_exec_start(service.units, _assignments(service), service.specifiers).words

    def add(texts: Texts, flags: list[str]) -> Texts:
        service = files.with_texts(texts)
        assignments = _assignments(service)
        expansion = expand_exec_start(service.units, assignments, service.specifiers)
        if variable is None:
            return append_words(texts, expansion.last_written, flags)
        if variable not in expansion.variables:
            exec_start = directives(service.units, "ExecStart")[0]
            cause = f"ExecStart does not take arguments from ${variable}"
            raise not_editable(exec_start.path, exec_start.line, cause, "Name a variable that it uses.")
        name = variable
        return extend_variable(
            texts, assignments.get(name), flags, lambda value: {**texts, **set_service_variable(service, name, value)}
        )

    before = {**{path: text for path, text in files.env_files.items() if text is not None}, **dict(files.units)}
    return {path: text for path, text in patch_words(before, patch, read, add).items() if text != before.get(path)}


def set_service_variable(files: ServiceFiles, name: str, value: str) -> dict[str, str]:
    """Write where the winning assignment is; else in the last lasting environment file; else in the last unit file."""
    check_name(name)
    assignments = _assignments(files)
    before = {key: text_of(assignment.value) for key, assignment in assignments.items()}
    if before.get(name) == value:
        return {}
    units = dict(files.units)
    places = [*units, *lasting_environment_files(files)]
    path = assignments[name].path if name in assignments else places[-1]
    if path in units:
        edited = {path: set_unit_variable(units[path], path, name, value)}
    else:
        edited = {path: set_variable(files.env_files.get(path) or "", name, value, path, literal=True)}
    after = {key: text_of(assignment.value) for key, assignment in _assignments(files.with_texts(edited)).items()}
    if after != {**before, name: value}:
        raise not_editable(path, None, f"{name} would not reach the service from here; look for UnsetEnvironment")
    return edited


def _assignments(files: ServiceFiles) -> dict[str, Assignment]:
    """Any environment file beats any Environment= line, whatever their order."""
    assignments = unit_assignments(files.units, files.specifiers)
    for directive in directives(files.units, "EnvironmentFile", files.specifiers):
        written = text_of(directive.value)
        pattern = written.removeprefix("-")
        existing = {
            path: text for path, text in files.env_files.items() if text is not None and _matches(path, pattern)
        }
        if not existing and written.startswith("/"):
            raise malformed(
                directive.path,
                directive.line,
                f"the EnvironmentFile {pattern} does not exist, so systemd does not start the service",
                "Create the file, or put a `-` before its path to make it optional.",
            )
        for path in sorted(existing):
            assignments.update(read_assignments(existing[path], path, literal=True))
    for directive in directives(files.units, "UnsetEnvironment", files.specifiers):
        for word in split_words(directive.value, c_escapes=True):
            name, equals, value = word.text.partition("=")
            if name in assignments and (not equals or value == text_of(assignments[name].value)):
                del assignments[name]
    return assignments


def _is_pattern(path: str) -> bool:
    return any(character in path for character in "*?[")


def _matches(path: str, pattern: str) -> bool:
    return path == pattern or (path.count("/") == pattern.count("/") and fnmatchcase(path, pattern))


def _origin(word: Word) -> Origin:
    """For `--flag=${VALUE}`, the place of the value."""
    char = (word.chars or word.written)[-1]
    return Origin(char.path, char.variable)
