"""Runs the `node` role for one drained host in ansible-core 2.16, on behalf of hook.yml.

The request comes as JSON on standard input. The exit status is 0 for no change, 80 for a change and 1 for a failure,
whose reason goes to standard error. This file runs on the caller's Python, 2.7 included.
"""

# ruff: noqa: B904, UP031

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile

import yaml

TEXT = type(b"".decode())  # `unicode` on Python 2
CHANGED = 80
UNSET = "nodeops-unset"  # hook.yml's value for a variable that does not exist
CORE = "2.16"  # the last that manages nodes with Python 2.7
PLAY = {
    "name": "Change the drained node",
    "hosts": "all",
    "become": True,
    "gather_facts": False,
    "tasks": [{"ansible.builtin.import_role": {"name": "nodeops.cpu_manager.node", "tasks_from": "drained"}}],
}
# The caller's own ansible.cfg and variables name plugins that a newer Ansible cannot load.
CONFIGURATION = "[defaults]\ncallback_result_format = yaml\nnocolor = true\nnocows = true\n"
CALLERS_ONLY = re.compile(r"ANSIBLE_(?!COLLECTIONS_PATHS?$|HOME$)|PYTHON(PATH|HOME)$")
# Anything else in a kubeconfig names a program or a file, which would be taken for the controller's.
PORTABLE = {"server", "certificate-authority-data", "client-certificate-data", "client-key-data", "token"}


class BridgeError(Exception):
    pass


def run(command, environment, directory):
    try:
        with open(os.devnull) as nothing:
            process = subprocess.Popen(
                command, env=environment, cwd=directory, stdin=nothing, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
    except OSError as error:
        reason = "Cannot run %s: %s. Set nodeops_ansible_playbook to the ansible-playbook of ansible-core %s."
        raise BridgeError(reason % (command[0], error.strerror, CORE))
    output = process.communicate()[0].decode("utf-8", "replace")
    return process.returncode, output


def require_core(program, told):
    if not re.search(r"\[core %s\." % re.escape(CORE), told):
        raise BridgeError(
            "%s says '%s', but nodes with Python 2.7 need ansible-core %s. Set nodeops_ansible_playbook to one."
            % (program, told.strip().partition("\n")[0], CORE)
        )


def as_text(value):
    """The caller has templated everything, so braces that are left, as in a password, are not templates."""
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_text(item) for item in value]
    return {"__ansible_unsafe": value} if isinstance(value, TEXT) and "{" in value else value


def portable_kubeconfig(encoded):
    try:
        kubeconfig = yaml.safe_load(base64.b64decode(encoded))
        sections = [entry[kind] for kind in ("cluster", "user") for entry in kubeconfig[kind + "s"]]
        others = sorted({key for section in sections for key in section} - PORTABLE)
    except (yaml.YAMLError, KeyError, TypeError):
        raise BridgeError("The master's admin.kubeconfig is not a kubeconfig. Set cpu_manager_kubeconfig instead.")
    if others:
        raise BridgeError(
            "The master's admin.kubeconfig uses %s, which is not taken from another host. "
            "Set cpu_manager_kubeconfig to a kubeconfig on the controller." % ", ".join(others)
        )
    return kubeconfig


def host_variables(request):
    given = {name: value for name, value in request["variables"].items() if value not in (None, UNSET)}
    if given.get("cpu_manager_kubeconfig_host"):
        raise BridgeError("This hook reads the kubeconfig on the first master. Remove cpu_manager_kubeconfig_host.")
    variables = dict(request["configured"], cpu_manager_node_name=request["node_name"])
    variables.update(given)
    return variables


def write(directory, name, text):
    path = os.path.join(directory, name)
    with open(path, "w") as stream:
        stream.write(text)
    return path


def reason_in(output):
    found = re.search(r"^    msg: (?:[|>]-?\n)?(.*(?:\n {8}.*)*)", output, re.MULTILINE)
    if not found:
        found = re.search(r"^(ERROR! .*)", output, re.MULTILINE)
    return " ".join(found.group(1).split()) if found else "See its output above."


def convert(request, directory):
    environment = {name: value for name, value in os.environ.items() if not CALLERS_ONLY.match(name)}
    environment["ANSIBLE_CONFIG"] = write(directory, "ansible.cfg", CONFIGURATION)
    program = request["ansible_playbook"]
    require_core(program, run([program, "--version"], environment, None)[1])

    variables = host_variables(request)
    if request["kubeconfig"]:
        kubeconfig = json.dumps(portable_kubeconfig(request["kubeconfig"]))
        variables["cpu_manager_kubeconfig"] = write(directory, "kubeconfig", kubeconfig)
    inventory = write(directory, "hosts.json", json.dumps({"all": {"hosts": {request["host"]: as_text(variables)}}}))
    command = [program, "--inventory", inventory, write(directory, "play.json", json.dumps([PLAY]))]
    command += ["--" + mode for mode in ("check", "diff") if request[mode]]

    # In the caller's directory, so that a relative path to a key or a kubeconfig means the same.
    status, output = run(command, environment, request["directory"] or None)
    say(sys.stdout, output)
    changed = re.search(r"\bchanged=(\d+)", output.rpartition("PLAY RECAP")[2])
    if status != 0 or not changed:
        raise BridgeError(reason_in(output))
    return CHANGED if int(changed.group(1)) else 0


def say(stream, text):
    getattr(stream, "buffer", stream).write(text.encode("utf-8"))


def main():
    directory = tempfile.mkdtemp(prefix="nodeops-hook-")  # only its owner can enter it
    try:
        return convert(json.load(sys.stdin), directory)
    except BridgeError as error:
        say(sys.stderr, error.args[0] + "\n")
        return 1
    finally:
        shutil.rmtree(directory)


if __name__ == "__main__":
    sys.exit(main())
