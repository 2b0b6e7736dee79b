"""A remedy names only what its reader can set: a variable in a playbook, an option in a module.

A text can appear wherever its file is imported, directly or not. That is more places than it really reaches.
"""

import ast
import importlib
import re
from functools import cache
from pathlib import Path

import grimp
import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import PREFIX, declared_variables

PLUGINS = Path(__file__).parents[2] / "plugins"
VARIABLES = {PREFIX + variable.name for variable in declared_variables()}
NO_VARIABLES = {"cpu_manager_state", "cpu_manager_state_info"}  # a file, and two modules
# These speak of an option only when it is at fault, and a playbook gives none.
ONLY_FOR_MODULES = {"plugins.plugin_utils._cluster.baseline", "plugins.plugin_utils._formats.argument_variables"}


@cache
def graph():
    packages = ("plugins.action", "plugins.plugin_utils")
    return grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)


@cache
def reached_from(name):
    files = {name, *graph().find_upstream_modules(name)}
    if "plugins.plugin_utils._distributions" in files:
        owns = ("flavor", "platform", "rancher_platform") if name.endswith("._step") else ("flavor",)
        for each in graph().find_descendants("plugins.plugin_utils._distributions"):
            if each.rpartition(".")[2] in owns:
                files |= {each, *graph().find_upstream_modules(each)}
    return files


@cache
def module_options():
    names = [path.stem for path in (PLUGINS / "action").glob("[!_]*.py")]
    package = "ansible_collections.nodeops.cpu_manager.plugins.action"
    return {name: set(importlib.import_module(f"{package}.{name}").ActionModule.argument_spec) for name in names}


def texts_in(path):
    """Every sentence that the code can say, with PREFIX spelled out. Docstrings are none."""
    tree = ast.parse(path.read_text())
    passed_over = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            passed_over.update(map(id, node.values))
            yield "".join(part.value if isinstance(part, ast.Constant) else _part(part) for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in passed_over:
            yield node.value


def _part(formatted):
    return PREFIX if ast.unparse(formatted.value) == "PREFIX" else "?"


def all_texts():
    for path in sorted([*(PLUGINS / "plugin_utils").rglob("*.py"), *(PLUGINS / "action").glob("*.py")]):
        name = ".".join(path.relative_to(PLUGINS.parent).with_suffix("").parts)
        yield from ((name, text) for text in texts_in(path) if " " in text)


def variables_in(text):
    return set(re.findall(rf"(?<![\w-]){PREFIX}[a-z_]+", text)) - NO_VARIABLES


def problems(file, text):
    variables = variables_in(text)
    if unknown := variables - VARIABLES:
        yield f"there is no variable {', '.join(unknown)}"
    every_option = set().union(*module_options().values())
    options = {word for word in re.findall(r"`([a-z_]+)[`:]", text) if word in every_option}
    modules = [name for name in module_options() if file in reached_from(f"plugins.action.{name}")]
    in_playbooks = file in reached_from("plugins.action._step") and file not in ONLY_FOR_MODULES
    if options and in_playbooks and not variables and "K8S_AUTH_" not in text:
        yield f"a playbook has no option {', '.join(options)}"
    # Modules import the platforms and the run's state with their distribution, but never call them.
    in_modules = modules and not re.search(
        r"\._fleet\.|platform$|\.(planning|rollout|rancher_plan|fleet|cluster_file)$", file
    )
    if variables and in_modules and not re.search(r"`\w+[`:]|playbook", text):
        yield "a module has no variable"
    if foreign := {option for option in options if not any(option in module_options()[name] for name in modules)}:
        yield f"no module that can say this has the option {', '.join(foreign)}"


def test_every_name_in_a_message_can_be_set_where_it_appears():
    texts = list(all_texts())
    assert sum(bool(variables_in(text)) for _, text in texts) > 50
    assert [f"{file}: {problem}: {text}" for file, text in texts for problem in problems(file, text)] == []


@pytest.mark.parametrize(
    "text",
    [
        "Set `delete_emptydir_data`.",
        "Set cpu_manager_delete_emptydirs.",
        "Set cpu_manager_drain or `smt`.",
        "Set cpu_manager_drain.",
    ],
)
def test_a_wrong_name_is_noticed(text):
    assert list(problems("plugins.plugin_utils._planning.waves", text))
