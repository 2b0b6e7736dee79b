"""The module, through one real run of ansible-playbook on this machine."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.unit.formats.support import IN_EVERY_SAMPLE, SAMPLES, SECRET, STATIC, text_of

COLLECTIONS = Path(__file__).parents[3] / ".build" / "collections"
WINDOWS_FILE = b"\xef\xbb\xbf# caf\xe9\r\nkind: KubeletConfiguration\r\ncpuManagerPolicy: none"
FILES = {
    "checked.env": f"TOKEN={SECRET}\n",
    "broken.yaml": f"kind: KubeletConfiguration\ntoken: {SECRET}: x\n",
    "options.env": 'KUBELET_ARGS="--cpu-manager-policy=static --cpu-manager-policy-options=full-pcpus-only=true"\n',
    "jinja.yaml": "kind: KubeletConfiguration\ntopologyManagerScope: '{{ 7*7 }}'\n",
    "marked.env": "\ufeffKUBELET_ARGS=\n",
}
OWN = {"owner": str(os.getuid()), "group": str(os.getgid())}
TASKS = {
    **{sample.name: {"path": sample.name} for sample in SAMPLES},
    "again": {"path": "env_file.env"},
    "check": {"path": "checked.env", "variable": "MINE"},
    "link": {"path": "link", "backup": True},
    "create": {"path": "new.conf", "format": "kubelet_config", "create": True},
    "private": {"path": "private.conf", "format": "kubelet_config", "create": True, "mode": "0600", **OWN},
    "private again": {"path": "private.conf", "mode": 0o600, **OWN},
    "opened": {"path": "private.conf", "mode": "u=rw,g=r,o="},
    "no owner": {"path": "unowned.conf", "format": "kubelet_config", "create": True, "owner": "no-such-user"},
    "decimal mode": {"path": "private.conf", "mode": 644},
    "none": {"path": "options.env", "settings": {"cpuManagerPolicy": " None"}},
    "jinja": {"path": "jinja.yaml"},
    "marked": {"path": "marked.env"},
    "missing": {"path": "missing.env"},
    "broken": {"path": "broken.yaml"},
    "misspelt": {"path": "checked.env", "settings": {"reservedCpus": "0"}},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubelet_args_file")
    for sample in SAMPLES:
        shutil.copy(sample, folder)
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "target").write_bytes(WINDOWS_FILE)
    (folder / "target").chmod(0o640)
    (folder / "link").symlink_to("target")
    tasks = [
        {
            "name": name,
            "nodeops.cpu_manager.kubelet_args_file": {"settings": STATIC, **args, "path": str(folder / args["path"])},
            "check_mode": name == "check",
            "ignore_errors": True,
            "register": f"result_{index}",
        }
        for index, (name, args) in enumerate(TASKS.items())
    ]
    registered = ", ".join(task["register"] for task in tasks)
    tasks.append({"ansible.builtin.debug": {"msg": f"RESULTS {{{{ [{registered}] | to_json | b64encode }}}}"}})
    (folder / "play.json").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    finished = subprocess.run(
        [sys.executable, "-m", "ansible", "playbook", "--diff", "-vvv", "play.json"],
        cwd=folder,
        env={**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS), "ANSIBLE_PIPELINING": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout
    results = json.loads(base64.b64decode(re.findall(r"RESULTS ([\w+/=]+)", finished.stdout)[-1]))
    return SimpleNamespace(folder=folder, output=finished.stdout, results=dict(zip(TASKS, results, strict=True)))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_patches_each_format(run, sample):
    result = run.results[sample.name]
    assert (result["changed"], result["format"]) == (True, sample.stem)
    assert (result["before"], result["after"]) == (IN_EVERY_SAMPLE, {**IN_EVERY_SAMPLE, **STATIC})
    assert text_of(run.folder / sample.name) == text_of(sample).replace("none", "static")


def test_the_diff_shows_our_settings_and_no_output_has_the_token(run):
    assert "-cpuManagerPolicy: none\n+cpuManagerPolicy: static\n" in run.output
    assert SECRET not in run.output + json.dumps(run.results)
    assert "Traceback" not in run.output


def test_a_second_run_changes_nothing(run):
    assert run.results["again"]["changed"] is False


def test_check_mode_predicts_and_writes_nothing(run):
    assert (run.results["check"]["changed"], run.results["check"]["after"]) == (True, STATIC)
    assert text_of(run.folder / "checked.env") == FILES["checked.env"]


def test_a_symlink_the_mode_and_odd_bytes_are_kept_and_backed_up(run):
    assert (run.folder / "link").is_symlink()
    assert (run.folder / "target").read_bytes() == WINDOWS_FILE.replace(b"none", b"static")
    assert (run.folder / "target").stat().st_mode & 0o777 == 0o640
    assert Path(run.results["link"]["backup_file"]).read_bytes() == WINDOWS_FILE


def test_create(run):
    assert text_of(run.folder / "new.conf").endswith("kind: KubeletConfiguration\ncpuManagerPolicy: static\n")


def test_going_back_to_none_drops_the_options(run):
    assert text_of(run.folder / "options.env") == 'KUBELET_ARGS="--cpu-manager-policy=none"\n'


def test_text_from_the_file_stays_text(run):
    assert run.results["jinja"]["after"]["topologyManagerScope"] == "{{ 7*7 }}"


def test_warns_when_systemd_would_ignore_the_line(run):
    assert "systemd will misread" in run.output


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("missing", "set `create: true`"),
        ("broken", "broken.yaml, line 2: not valid YAML"),
        ("misspelt", "Did you mean reservedSystemCPUs?"),
    ],
)
def test_bad_input_fails_with_the_cause(run, task, message):
    assert run.results[task]["failed"]
    assert message in run.results[task]["msg"]


def test_mode_and_owner_are_set_on_a_new_file_and_on_one_that_exists(run):
    assert [run.results[name]["changed"] for name in ("private", "private again", "opened")] == [True, False, True]
    assert (run.folder / "private.conf").stat().st_mode & 0o7777 == 0o640


def test_an_unknown_owner_or_an_unquoted_mode_writes_nothing(run):
    assert "no-such-user" in run.results["no owner"]["msg"] and not (run.folder / "unowned.conf").exists()
    assert "quoted" in run.results["decimal mode"]["msg"]
