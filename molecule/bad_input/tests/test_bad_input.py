"""Each mistake gives one error with the next step, no traceback, and changes nothing."""

import pytest

from tests.lab.evidence import STATIC, nothing_changes, report_of

# A closed port on the lab's own loopback.
NOBODY_LISTENS = "127.0.0.1"
MISTAKES = {
    "unknown setting": (
        {"cpu_manager_settings": {"reservedCpus": "0"}},
        "bad_input",
        "Did you mean reservedSystemCPUs?",
    ),
    "malformed cpuset": ({**STATIC, "cpu_manager_reserved_cpus": "0-x"}, "bad_", "cpu_manager_reserved_cpus"),
    "no settings": ({}, "bad_input", "-e cpu_manager_policy=static"),
    "misspelt variable": ({"cpu_manager_reserved_cpu": "0"}, "bad_input", "Did you mean cpu_manager_reserved_cpus?"),
    "no target": ({**STATIC, "cpu_manager_hosts": ""}, "bad_target", "No target is given"),
    "misspelt group": ({**STATIC, "cpu_manager_hosts": "wrokers"}, "bad_target", "Did you mean workers?"),
    "misspelt second host": ({**STATIC, "cpu_manager_hosts": "w1,typo"}, "bad_target", '"typo"'),
    "misspelt exclusion": ({**STATIC, "cpu_manager_hosts": "all:!mastres"}, "bad_target", '"mastres"'),
    "no kubelet": ({**STATIC, "cpu_manager_hosts": "w1,bare"}, "no_kubelet", "Leave the host out"),
    "unreachable host": ({**STATIC, "ansible_host": NOBODY_LISTENS, "ansible_port": 9}, "host_unreachable", "SSH"),
    "unreachable API": ({**STATIC, "cpu_manager_api_server": f"https://{NOBODY_LISTENS}:9"}, "api_unreachable", ":9"),
    "not root": ({**STATIC, "ansible_become": False}, "node_access_failed", "become: true"),
    "wrong Node": ({**STATIC, "cpu_manager_node_name": "elsewhere"}, "node_not_found", "elsewhere"),
}


def refused(site, variables):
    with nothing_changes(site):
        result = site.playbook("rollout", vars=variables)
    assert result.rc == 2
    assert result.output.count("fatal:") == 1
    assert "Traceback" not in result.output
    (error,) = [finding for finding in report_of(result)["findings"] if finding["severity"] == "error"]
    assert error["remedy"]
    return error, result.output.partition("fatal:")[2].replace('\\"', '"')


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake(site, mistake):
    variables, code, words = MISTAKES[mistake]
    error, shown = refused(site, variables)
    assert error["code"].startswith(code)
    assert words in shown


@pytest.mark.parametrize(
    ("damage", "code", "words"),
    [
        ("mkdir {0}", "file_unreadable", "/var/lib/kubelet/config.yaml is not a regular file"),
        ("printf 'a: 1\\n  b: [secret' >{0}", "file_malformed", "/var/lib/kubelet/config.yaml, line 2"),
    ],
)
def test_unreadable_file(site, damage, code, words):
    node, path = site.node("w1"), "/var/lib/kubelet/config.yaml"
    node.run(f"mv {path} {path}.good && {damage.format(path)}")
    try:
        error, shown = refused(site, STATIC)
    finally:
        node.run(f"rm -r {path} && mv {path}.good {path}")
    assert error["code"] == code
    assert words in shown and "secret" not in shown
