"""Unit files and environment files, read by the rules of systemd.unit(5), systemd.exec(5) and systemd.service(5)."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

SEARCH_PATH = [Path(base, "systemd/system") for base in ("/etc", "/run", "/usr/local/lib", "/usr/lib")]
ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "s": " "}
SECONDS = {"": 1, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
NAME = r"[A-Za-z_]\w*"


@dataclass
class Definition:
    """A unit as it was when it was loaded."""

    name: str
    fragment: Path | None = None
    drop_ins: list[Path] = field(default_factory=list)
    modified: dict[Path, int] = field(default_factory=dict)
    settings: dict[str, list[str]] = field(default_factory=dict)  # by "Section.Key"
    transient: bool = False

    def assign(self, key: str, value: str) -> None:
        """Add a value. An empty one clears all before it."""
        self.settings[key] = [*self.all(key), value] if value else []

    def all(self, key: str) -> list[str]:
        return self.settings.get(key, [])

    def last(self, key: str, default: str = "") -> str:
        return (self.all(key) or [default])[-1]

    def names(self, key: str) -> list[str]:
        return " ".join(self.all(key)).split()

    def is_true(self, key: str) -> bool:
        return self.last(key).lower() in ("1", "yes", "true", "on")

    def seconds(self, key: str, default: str) -> float:
        text = self.last(key, default)
        if text == "infinity":
            return float("inf")
        return sum(float(number) * SECONDS[unit] for number, unit in re.findall(r"([\d.]+)\s*([a-z]*)", text))

    @property
    def type(self) -> str:
        return self.last("Service.Type", "simple")

    @property
    def load_state(self) -> str:
        if not self.fragment:
            return "not-found"
        if self.fragment.resolve() == Path(os.devnull):
            return "masked"
        commands = len(self.all("Service.ExecStart"))
        return "loaded" if commands == 1 or self.type == "oneshot" else "bad-setting"

    def is_stale(self) -> bool:
        return not self.transient and bool(self.fragment) and self.modified != load(self.name).modified

    def unit_environment(self) -> dict[str, str]:
        words = [word for line in self.all("Service.Environment") for word in split(line, ESCAPES)]
        return dict(word.split("=", 1) for word in words if re.match(NAME + "=", word))

    def environment(self) -> dict[str, str]:
        """Files are read anew for each command, and win over `Environment=`."""
        variables = self.unit_environment()
        for path in self.all("Service.EnvironmentFile"):
            try:
                variables.update(parse_environment(Path(path.lstrip("-")).read_text(errors="surrogateescape")))
            except OSError:
                if not path.startswith("-"):
                    raise
        return variables


def load(name: str) -> Definition:
    definition = Definition(name, next((base / name for base in SEARCH_PATH if (base / name).exists()), None))
    if not definition.fragment:
        return definition
    stem = name.removesuffix(".service")
    prefixes = [stem[: dash.end()] + ".service" for dash in re.finditer("-", stem)]
    directories = [base / f"{unit}.d" for base in SEARCH_PATH for unit in (name, *reversed(prefixes))]
    by_name: dict[str, Path] = {}
    for directory in [*directories, *(base / "service.d" for base in SEARCH_PATH)]:
        for path in directory.glob("[!.]*.conf"):
            by_name.setdefault(path.name, path)
    definition.drop_ins = [path for _, path in sorted(by_name.items()) if path.exists()]

    specifiers = {"%": "%", "n": name, "N": stem, "p": stem, "H": os.uname().nodename, "t": "/run"}
    for path in (definition.fragment, *definition.drop_ins):
        definition.modified[path] = path.stat().st_mtime_ns
        for key, value in parse_unit(path.read_text(errors="surrogateescape")):
            definition.assign(key, re.sub("%(.)", lambda found: specifiers.get(found[1], found[0]), value))
    return definition


def parse_unit(text: str) -> list[tuple[str, str]]:
    assignments = []
    section = pending = ""
    for line in [*text.splitlines(), ""]:
        if line.lstrip().startswith(("#", ";")):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            pending += line[:-1] + " "
            continue
        line, pending = (pending + line).strip(), ""
        if line.startswith("["):
            section = line.strip("[]")
        elif "=" in line:
            key, value = line.split("=", 1)
            assignments.append((f"{section}.{key.strip()}", value.strip()))
    return assignments


_DOUBLE, _SINGLE, _BARE = r'"((?:[^"\\]|\\.)*)"?', r"'([^']*)'?", r"((?:[^\n\\]|\\.)+)"
_VALUE_PART = re.compile(rf"[ \t]*(?:{_DOUBLE}|{_SINGLE}|{_BARE})", re.DOTALL)
_LINE_START = re.compile(r"\s*(?:[#;](?:[^\n\\]|\\.)*|([^=\n]*)=|[^\n]*)", re.DOTALL)


def parse_environment(text: str) -> dict[str, str]:
    """Like a shell's assignments, but with no expansion, no `export`, and no quoting inside a bare value."""
    text = text.replace("\r", "\n")
    variables = {}
    position = 0
    while position < len(text):
        start = _LINE_START.match(text, position)
        position = start.end()
        if start[1] is None:
            continue
        value = ""
        while part := _VALUE_PART.match(text, position):
            position = part.end()
            double, single, bare = part.groups("")
            value += re.sub(r'\\\n|\\(["\\`$])', lambda found: found[1] or "", double) + single
            value += re.sub(r"\\\n|\\(.)", lambda found: found[1] or "", bare.rstrip(" \t"))
        if re.fullmatch(NAME, start[1].strip()):
            variables[start[1].strip()] = value
    return variables


def split(text: str, escapes: dict[str, str]) -> list[str]:
    """Words, with quotes and backslashes taken off."""
    words: list[str] = []
    quote = ""
    between_words = True
    characters = iter(text)
    for character in characters:
        if character.isspace() and not quote:
            between_words = True
            continue
        if between_words:
            words.append("")
            between_words = False
        if character == "\\":
            escaped = next(characters, "")
            words[-1] += escapes.get(escaped, escaped)
        elif character == quote:
            quote = ""
        elif character in "'\"" and not quote:
            quote = character
        else:
            words[-1] += character
    return words


def quote(word: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


@dataclass
class Command:
    """One `Exec...=` line."""

    prefixes: str
    words: list[str]

    @classmethod
    def parse(cls, line: str) -> "Command":
        first, *rest = split(line, ESCAPES)
        program = first.lstrip("-:+!")
        return cls(first.removesuffix(program), [program, *rest])

    def arguments(self, variables: dict[str, str]) -> list[str]:
        """`$NAME` as a word of its own splits into words; `${NAME}` never does."""
        if ":" in self.prefixes:
            return self.words

        def value(found: re.Match) -> str:
            return variables.get(found[1], "") if found[1] else "$"

        arguments = []
        for word in self.words:
            if word.startswith("$") and word[1:2] not in ("{", "$"):
                arguments += split(variables.get(word[1:], ""), {})
            else:
                arguments.append(re.sub(rf"\$\$|\$\{{({NAME})\}}", value, word))
        return arguments
