"""Lists what is public in one copy of the collection, by asking it the way a user's Ansible would.

The listing maps each name, such as `module node_drain option timeout`, to what users rely on: its type, its default...
No private module is imported by name, so the same code lists every release.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .release_export import COLLECTION

Entries = Iterator[tuple[str, dict[str, Any]]]

NAME = "nodeops.cpu_manager"
_PLUGIN_FILES = {"module": "modules/*.py", "filter": "filter/*.yml", "lookup": "lookup/*.py"}
_FACTS = ("type", "elements", "default", "choices", "required", "aliases")
_JSON_TYPES = {dict: "object", list: "list", str: "string", bool: "boolean", int: "number", float: "number"}

_PRINT_ARGUMENT_SPECS = """
import json, sys
from ansible.plugins.loader import action_loader, init_plugin_loader
init_plugin_loader()
print(json.dumps({name: action_loader.get(name, class_only=True).argument_spec for name in sys.argv[1:]}))
"""


def list_surface(collections_path: Path) -> dict[str, dict[str, Any]]:
    tree = collections_path / COLLECTION
    # A checkout is linked in part by part, without its docs.
    docs = (tree / "galaxy.yml").resolve().parent / "docs"
    sources = (_documented(collections_path), _enforced(collections_path), _reported(collections_path))
    return {name: facts for source in (*sources, _files(tree), _tables(docs)) for name, facts in source}


def json_fields(value: Any, prefix: str) -> Entries:
    """Each key of a JSON document, at any depth, with its type unless it is null."""
    if isinstance(value, list):
        for item in value:
            yield from json_fields(item, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}", {} if item is None else {"type": _JSON_TYPES[type(item)]}
            yield from json_fields(item, f"{prefix}.{key}")


def _run(collections_path: Path, program: str, *arguments: str, status: int = 0, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    environment.update(variables, ANSIBLE_COLLECTIONS_PATH=str(collections_path), ANSIBLE_NOCOLOR="1")
    command = [str(Path(sys.executable).with_name(program)), *arguments]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{program} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def _plugins(collections_path: Path, kind: str) -> list[str]:
    paths = (collections_path / COLLECTION / "plugins").glob(_PLUGIN_FILES[kind])
    return sorted(f"{NAME}.{path.stem}" for path in paths if not path.stem.startswith("_"))


def _options(options: Mapping[str, Any] | None, prefix: str) -> Entries:
    for name, option in (options or {}).items():
        facts = {key: option[key] for key in _FACTS if key in option}
        if "choices" in facts:
            facts["choices"] = sorted(facts["choices"], key=str)  # documented ones may be a map to their meanings
        yield f"{prefix}{name}", facts
        for key in ("suboptions", "options", "contains"):
            yield from _options(option.get(key), f"{prefix}{name}.")


def _documented(collections_path: Path) -> Entries:
    for kind in _PLUGIN_FILES:
        printed = _run(collections_path, "ansible-doc", "--json", "-t", kind, *_plugins(collections_path, kind))
        for name, page in json.loads(printed).items():
            plugin = f"{kind} {name.removeprefix(f'{NAME}.')}"
            yield plugin, {}
            yield from _options(page["doc"].get("options"), f"{plugin} option ")
            yield from _options(page["return"], f"{plugin} result ")
            if kind == "lookup":
                for term in re.findall(r"V\((\w+)\)", str(page["doc"]["options"]["_terms"]["description"])):
                    yield f"{plugin} term {term}", {}


def _enforced(collections_path: Path) -> Entries:
    """A module's options are checked by its action plugin, which need not agree with the documentation."""
    modules = _plugins(collections_path, "module")
    for name, spec in json.loads(_run(collections_path, "python", "-c", _PRINT_ARGUMENT_SPECS, *modules)).items():
        action = f"action {name.removeprefix(f'{NAME}.')}"
        yield action, {}
        yield from _options(spec, f"{action} option ")


def _reported(collections_path: Path) -> Entries:
    """From a real audit of a host that cannot be reached, since its SSH client is `false`."""
    with tempfile.TemporaryDirectory() as directory:
        variables = json.dumps({"cpu_manager_hosts": "w1", "cpu_manager_report_dir": directory})
        command = ("ansible-playbook", f"{NAME}.audit", "-i", "w1,", "-e", variables)
        settings = {"ANSIBLE_SHOW_CUSTOM_STATS": "1", "ANSIBLE_SSH_EXECUTABLE": "false"}
        printed = _run(collections_path, *command, status=2, **settings)
        for path in Path(directory).iterdir():
            yield f"report file {path.name}", {}
        report = json.loads(Path(directory, "audit.json").read_text())
    yield from json_fields(report, "report key ")
    for key in json.loads(printed.rpartition("RUN: ")[2]):
        yield f"stats {key}", {}


def _files(tree: Path) -> Entries:
    for path in tree.glob("playbooks/*.yml"):
        yield f"playbook {path.stem}", {}
    for path in tree.glob("roles/*/tasks/*.yml"):
        yield f"role {path.parents[1].name} entry point {path.stem}", {}


def _tables(docs: Path) -> Entries:
    """Both pages are generated from the code, and a unit test keeps them current."""
    for name, default in re.findall(r"^\| `(cpu_manager_\w+)` \| (.*?) \|", (docs / "variables.md").read_text(), re.M):
        yield f"variable {name}", {"default": default.strip("`")} if default else {}
    for code in re.findall(r"^\| `(\w+)` \|", (docs / "findings.md").read_text(), re.M):
        yield f"finding {code}", {}
