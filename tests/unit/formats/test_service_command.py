import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats import systemd_unit
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.flag_list import patch_flags
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.service_command import (
    ServiceFiles,
    environment_file_paths,
    patch_command,
    read_command,
    set_service_variable,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.formats.support import STATIC, damaged, patches

FLAG = "--cpu-manager-policy=static"
EXTRA = "KUBELET_EXTRA_ARGS"
FLAGS_ENV, DEFAULT, SYSCONFIG = "/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet"
KUBEADM_DROP_IN = f"""[Service]
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-{FLAGS_ENV}
EnvironmentFile=-{DEFAULT}
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""


def kubeadm(env_files, drop_in=""):
    units = [("/unit", "[Service]\nExecStart=/usr/bin/old\n"), ("/10.conf", KUBEADM_DROP_IN), ("/20.conf", drop_in)]
    return ServiceFiles(units, env_files)


def service(lines, env=None):
    return ServiceFiles([("/unit", f"[Service]\nEnvironmentFile=-/env\n{lines}\n")], {"/env": env})


def test_kubeadm_words_and_their_origins():
    files = kubeadm({FLAGS_ENV: 'KUBELET_KUBEADM_ARGS="--v 2"\n', DEFAULT: None})
    command = read_command(files)
    assert environment_file_paths(files.units) == [FLAGS_ENV, DEFAULT]
    assert command.argv == ["/usr/bin/kubelet", "--config=/var/lib/kubelet/config.yaml", "--v", "2"]
    assert command.origins == [
        ("/10.conf", None),
        ("/10.conf", "KUBELET_CONFIG_ARGS"),
        *[(FLAGS_ENV, "KUBELET_KUBEADM_ARGS")] * 2,
    ]
    assert command.variables == ["KUBELET_CONFIG_ARGS", "KUBELET_KUBEADM_ARGS", EXTRA]


@pytest.mark.parametrize(
    ("lines", "env", "expected"),
    [
        ("ExecStart=k $A ${A} x$A ${B} $B $$A", "A=1 '2 3'", ["k", "1", "2 3", "1 '2 3'", "x$A", "", "$A"]),
        ("ExecStart=-@/k name a", None, ["/k", "a"]),
        ("ExecStart=:k $A ${A}", "A=1", ["k", "$A", "${A}"]),
        ("ExecStart=k \"a b\" --c='d e' \\x41 5%% %H", None, ["k", "a b", "--c=d e", "A", "5%", "%H"]),
        ("ExecStart = k a\\\n# comment\n  b \\\n\nc", None, ["k", "a", "b"]),
        (
            "Environment=A=1\nEnvironment=\nEnvironment=B=2 'C=3 4' B=5\nExecStart=k $A $B $C",
            None,
            ["k", "5", "3", "4"],
        ),
        ("Environment=A=unit\nExecStart=k $A", "A=file", ["k", "file"]),
        ("EnvironmentFile=\nExecStart=k $A", "A=file", ["k"]),
        ("UnsetEnvironment=A\nExecStart=k $A", "A=file", ["k"]),
        ("EnvironmentFile=\nEnvironmentFile=/e*\nExecStart=k $A", "A=file", ["k", "file"]),
        ("ExecStart=k\n[Install]\nExecStart=other", None, ["k"]),
        ("ExecStart=/bin/sh -c 'exec k $A \"$A\" >>/log 2>&1'", "A=1 '2'", ["k", "1", "'2'", "1 '2'"]),
        ('ExecStart=/bin/bash -e -c "k ${A} --b=$${B}"', "A=1 '2 3'\nB=4", ["k", "1", "2 3", "--b=4"]),
    ],
)
def test_expands_as_systemd_does(lines, env, expected):
    assert read_command(service(lines, env)).argv == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "/unit: the unit has no ExecStart"),
        ("ExecStart=a\nExecStart=secret", "line 4: this is a second ExecStart"),
        ("ExecStart=k 'secret", "line 3: a quote in ExecStart"),
        ("ExecStart=a ; secret", "several commands"),
        ("EnvironmentFile=/missing\nExecStart=k", "line 3: the EnvironmentFile /missing does not exist"),
        ("ExecStart=/bin/sh -c '. /secret; exec k'", "shell script with `;`"),
        ("ExecStart=/bin/sh -c 'k --ip=$(secret)'", "shell script with `\\$`"),
        ("ExecStart=/bin/sh -c 'A=secret k'", "shell script with an assignment"),
        ("ExecStart=/bin/sh -c 'k " + ">a1" * 50 + ";'", "shell script with `>`"),
        ("Environment=A=" + "x" * 2000 + "\nExecStart=k" + " ${A}" * 600, "expands to more than"),
    ],
    ids=range(10),
)
def test_refusals(lines, message):
    with pytest.raises(CpuManagerError, match=message) as raised:
        read_command(service(lines))
    assert "secret" not in str(raised.value)


def test_a_flag_is_changed_where_it_comes_from():
    files = kubeadm({FLAGS_ENV: 'KUBELET_KUBEADM_ARGS="--cpu-manager-policy none --v=2"\n'})
    assert patch_command(files, STATIC, EXTRA) == {
        FLAGS_ENV: 'KUBELET_KUBEADM_ARGS="--cpu-manager-policy static --v=2"\n'
    }


def test_an_empty_assignment_in_the_env_file_beats_the_drop_in():
    files = kubeadm({DEFAULT: f"{EXTRA}=\n"}, f'[Service]\nEnvironment="{EXTRA}=--cpu-manager-policy=none"\n')
    assert "--cpu-manager-policy=none" not in read_command(files).argv
    assert patch_command(files, STATIC, EXTRA) == {DEFAULT: f'{EXTRA}="{FLAG}"\n'}


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (f'"{EXTRA}=--v=2"', f'"{EXTRA}=--v=2 {FLAG}"'),
        (f"{EXTRA}='--v=2'", f"{EXTRA}='--v=2 {FLAG}'"),
        (f"{EXTRA}=--v=2", f'"{EXTRA}=--v=2 {FLAG}"'),
        (f"{EXTRA}=--name=%H,5%%", f'"{EXTRA}=--name=%H,5%% {FLAG}"'),
        (f"{EXTRA}=", f'"{EXTRA}={FLAG}"'),
    ],
)
def test_a_value_in_a_drop_in_grows_there_so_that_no_env_file_hides_it(word, expected):
    files = kubeadm({DEFAULT: "# nothing\n"}, f"[Service]\nEnvironment={word} B=1\n")
    assert patch_command(files, STATIC, EXTRA) == {"/20.conf": f"[Service]\nEnvironment={expected} B=1\n"}


def test_only_the_env_file_that_the_unit_reads_counts():
    files = kubeadm({SYSCONFIG: f"{EXTRA}={FLAG}\n", DEFAULT: None})
    assert patch_command(files, STATIC, EXTRA) == {DEFAULT: f'{EXTRA}="{FLAG}"\n'}


def test_an_assignment_that_systemd_ignores_for_its_byte_order_mark_is_not_used():
    text = f"\ufeff{EXTRA}=\n"
    assert patch_command(kubeadm({DEFAULT: text}), STATIC, EXTRA) == {DEFAULT: f'{text}{EXTRA}="{FLAG}"\n'}


def test_a_value_that_is_a_variable_changes_in_that_variable_unless_it_has_another_use():
    patch = {"reservedSystemCPUs": "0-3"}
    assert patch_command(service("ExecStart=k --reserved-cpus=${C}", "C=1\n"), patch) == {"/env": "C=0-3\n"}
    with pytest.raises(CpuManagerError, match="without changing another argument"):
        patch_command(service("ExecStart=k --reserved-cpus=${C} --v=${C}", "C=1\n"), patch)


def test_a_variable_that_exec_start_does_not_use_is_refused():
    with pytest.raises(CpuManagerError, match="does not take arguments from \\$OTHER"):
        patch_command(kubeadm({}), STATIC, "OTHER")


def test_a_comment_between_continued_lines_stays():
    files = service("ExecStart=k \\\n# why\n  --reserved-cpus=0 \\\n  --v=2")
    edited = files.with_texts(patch_command(files, {"reservedSystemCPUs": None}))
    assert read_command(edited).argv == ["k", "--v=2"]
    assert "\n# why\n" in edited.units[0][1]


def test_set_service_variable():
    assert set_service_variable(kubeadm({}), "A", "1") == {DEFAULT: "A=1\n"}
    assert set_service_variable(kubeadm({FLAGS_ENV: "A=0\n"}), "A", "1") == {FLAGS_ENV: "A=1\n"}
    assert set_service_variable(kubeadm({FLAGS_ENV: "A=1\n"}), "A", "1") == {}
    alone = ServiceFiles([("/unit", "[Service]\nExecStart=k\n\n[Install]\n")], {})
    assert set_service_variable(alone, "A", "5%") == {
        "/unit": '[Service]\nExecStart=k\nEnvironment="A=5%%"\n\n[Install]\n'
    }


def test_a_drop_in_on_its_own():
    assert systemd_unit.patch_text("", "f", STATIC) == f'[Service]\nEnvironment="{EXTRA}={FLAG}"\n'
    text = "[Service]\nEnvironment='KUBELET_ARGS=--v=2'\n"
    assert systemd_unit.patch_text(text, "f", STATIC) == text.replace("--v=2", f"--v=2 {FLAG}")


EXEC_STARTS = [
    "k --kube-reserved 'memory=2Gi' $A \\\n  --v=2 $B",
    "/bin/sh -c 'exec k $A --cpu-manager-policy=none $B'",
    '/bin/sh -c "k ${A} $$B 2>&1"',
]
ENV = 'A="--cpu-manager-policy none \\\n --feature-gates=\\"CPUManager=true,X=true\\" --a"\n'


@settings(max_examples=60)
@given(st.sampled_from(EXEC_STARTS), st.sampled_from([None, "A", "B"]), patches)
def test_the_service_gets_the_patched_flags_and_a_second_edit_changes_nothing(exec_start, variable, patch):
    files = service(f"Environment=B=--reserved-cpus=7\nExecStart={exec_start}", ENV)
    edited = files.with_texts(patch_command(files, patch, variable))
    assert sorted(read_command(edited).argv) == sorted(patch_flags(read_command(files).argv, patch))
    assert patch_command(edited, patch, variable) == {}


@given(st.sampled_from(EXEC_STARTS).flatmap(damaged), damaged(ENV))
def test_damaged_files_give_a_result_or_our_own_error(exec_start, env):
    files = service(f"ExecStart={exec_start}", env)
    try:
        edited = files.with_texts(patch_command(files, STATIC, "A"))
    except CpuManagerError as error:
        assert error.message.startswith(("/unit", "/env"))
    else:
        assert any(word.endswith("static") for word in read_command(edited).argv)
