import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.log_lines import (
    fatal_line,
    state_file_blamed,
)

JOURNAL = "Mar  4 10:00:01 w1 kubelet[812]: "
KLOG = "0304 10:00:01.123456     812 server.go:262] "
NOISE = f"""I{KLOG}Starting
E{KLOG}"Failed to get node" err="not found"
Usage:
      --cpu-manager-policy string   Error: this is only the usage text
goroutine 1 [running]:
Mar  4 10:00:02 w1 systemd[1]: kubelet.service: Failed with result 'exit-code'.
"""
MISMATCH = 'could not restore state from checkpoint: configured policy "static" differs from state checkpoint policy'
CPU, MEMORY = "cpu_manager_state", "memory_manager_state"


@pytest.mark.parametrize("collector", ["", JOURNAL, "2026-03-04T10:00:01+0000 w1 k3s[8]: ", "2026-03-04T10:00:01.1Z "])
@pytest.mark.parametrize(
    ("prefix", "message", "blamed"),
    [
        ("", "panic: [cpumanager] state file: unable to restore state from disk (policy configured", CPU),
        (f"F{KLOG}", f"failed to run Kubelet: could not initialize checkpoint manager: {MISMATCH}", CPU),
        (f"E{KLOG}", "Observed a panic: [cpumanager] - please drain node and remove policy state file", CPU),
        (
            f"E{KLOG}",
            '"Failed to start ContainerManager" err="start cpu manager error: default cpuset cannot be empty"',
            CPU,
        ),
        (f"E{KLOG}", f'"Failed to start ContainerManager" err="start memory manager error: {MISMATCH}"', MEMORY),
        (
            f"E{KLOG}",
            '"command failed" err="failed to get checkpoint dra_manager_state: corrupted"',
            "dra_manager_state",
        ),
        (
            "",
            "panic: could not restore state, delete /var/lib/kubelet/pod_status_manager_state",
            "pod_status_manager_state",
        ),
        (
            f"E{KLOG}",
            '"command failed" err="[cpumanager] unable to determine reserved CPU resources for static policy"',
            None,
        ),
        (f"E{KLOG}", '"command failed" err="[memorymanager] you should specify the system reserved memory"', None),
        (f"F{KLOG}", "start cpu manager error: write cpu_manager_state: no space left on device", None),
        ("", "Error: failed to parse kubelet flag: unknown flag: --x", None),
    ],
)
def test_each_style_of_last_words(collector, prefix, message, blamed):
    assert fatal_line(f"F{KLOG}an earlier crash\n{NOISE}{collector}{prefix}{message}\r\n{NOISE}") == message
    assert state_file_blamed(message) == blamed


def test_a_healthy_log_has_none():
    assert fatal_line(NOISE) is None


def test_json_and_k3s_logs():
    assert fatal_line('{"ts":1,"msg":"command failed","err":"no"}\n{"msg":"x","err":"y"}') == "command failed: no"
    assert fatal_line('time="2026" level=fatal msg="kubelet exited: no"') == "kubelet exited: no"


@pytest.mark.parametrize(
    "tail", [", path: &TypeMeta{} s3cret", ", error found in #10 byte of s3cret", " is missing in 's3cret'"]
)
def test_quoted_configuration_is_cut_off(tail):
    assert fatal_line(f"F{KLOG}failed to load{tail}") == "failed to load"
