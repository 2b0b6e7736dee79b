import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.env_file import (
    patch_text,
    read_variables,
    set_variable,
)
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.formats.support import STATIC

FLAG = "--cpu-manager-policy=static"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A=1\nA=2\n", {"A": "2"}),
        ("  A = b c  \r\n; B=1\n#C=1\nno assignment\n", {"A": "b c"}),
        ("export A=1\nB=\n", {"B": ""}),
        ("A=b # not a comment\n", {"A": "b # not a comment"}),
        ('A=b "c d"\n', {"A": 'b "c d"'}),
        ("A='b\\\n$c' \"d\"e\n", {"A": "b\\\n$cde"}),
        ('A="b \\"c\\" \\$d \\e \\\nf"\n', {"A": 'b "c" $d \\e f'}),
        ("A=b\\\n c\\ \n", {"A": "b c "}),
        ('A="never closed\nB=1', {"A": "never closed\nB=1"}),
        ('A="b\\', {"A": "b"}),
        ("# A=b \\\n#  c\nB=1\n", {"B": "1"}),
    ],
)
def test_reads_as_systemd_does(text, expected):
    assert read_variables(text) == expected


def test_windows_habits_are_read_as_meant_or_as_systemd_does():
    text = "\ufeffA=1\r\nB=x \\\r\n z\r\n"
    assert read_variables(text) == {"A": "1", "B": "x  z"}
    assert read_variables(text, literal=True) == {"B": "x "}


def test_a_continued_comment_before_an_assignment_is_ambiguous():
    with pytest.raises(CpuManagerError, match="f, line 2: a comment ends in a backslash"):
        read_variables("A=1\n# old \\\nB=2\n", "f")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A=1\nA=2\nB=3\n", "A=1\nA=new\nB=3\n"),
        ("A = 'x'  \n", "A = 'new'  \n"),
        ("B=1", "B=1\nA=new"),
        ("B=1\\\n", "B=1\\\n\nA=new\n"),
    ],
)
def test_set_variable(text, expected):
    assert set_variable(text, "A", "new") == expected


@given(st.sampled_from(["", "A=x\n", "A='x'\nB=1", 'B="1"\r\nA="x"\r\n']), st.text("a \"'\\$`#\n\r=é"))
def test_any_value_is_read_back(text, value):
    assert read_variables(set_variable(text, "A", value)) == {**read_variables(text), "A": value}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("KUBELET_EXTRA_ARGS=\n", f'KUBELET_EXTRA_ARGS="{FLAG}"\n'),
        ("KUBELET_EXTRA_ARGS=--v=2\n", f'KUBELET_EXTRA_ARGS="--v=2 {FLAG}"\n'),
        ("KUBELET_EXTRA_ARGS=--a --b\n", f"KUBELET_EXTRA_ARGS=--a --b {FLAG}\n"),
        ("KUBELET_ARGS='--a=\"b c\"'\n", f"KUBELET_ARGS='--a=\"b c\" {FLAG}'\n"),
        ('KUBELET_ARGS="--a \\\n  --b \\\n  "\n', f'KUBELET_ARGS="--a \\\n  --b \\\n  {FLAG} \\\n  "\n'),
        ('KUBELET_ARGS="--a"\nKUBELET_ARGS="--b"\n', f'KUBELET_ARGS="--a"\nKUBELET_ARGS="--b {FLAG}"\n'),
        ('KUBELET_KUBEADM_ARGS="--a"\n', f'KUBELET_KUBEADM_ARGS="--a {FLAG}"\n'),
        ('A="--cpu-manager-policy=\\"none\\""\n', 'A="--cpu-manager-policy=\\"static\\""\n'),
        (
            'KUBE_PROXY_ARGS="--cpu-manager-policy=none"\n',
            f'KUBE_PROXY_ARGS="--cpu-manager-policy=none"\nKUBELET_EXTRA_ARGS="{FLAG}"\n',
        ),
    ],
)
def test_where_the_flag_goes(text, expected):
    assert patch_text(text, "f", STATIC) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("--reserved-cpus 0 --a", "--a"),
        ("--a --reserved-cpus='0'", "--a"),
        ("--a \\\n  --reserved-cpus=0 \\\n  --b", "--a \\\n  --b"),
        ("--reserved-cpus=0", ""),
    ],
)
def test_a_removed_flag_takes_its_space_along(value, expected):
    assert patch_text(f'A="{value}"\n', "f", {"reservedSystemCPUs": None}) == f'A="{expected}"\n'


def test_two_likely_variables_need_a_choice():
    text = "KUBELET_A_ARGS=\nKUBELET_B_ARGS=\n"
    with pytest.raises(CpuManagerError, match="KUBELET_A_ARGS, KUBELET_B_ARGS"):
        patch_text(text, "f", STATIC)
    assert patch_text(text, "f", STATIC, variable="KUBELET_B_ARGS") == f'KUBELET_A_ARGS=\nKUBELET_B_ARGS="{FLAG}"\n'


@pytest.mark.parametrize(
    ("text", "patch", "message"),
    [
        ('KUBELET_ARGS="--v=2" # why\n', STATIC, "f, line 1: systemd reads the comment"),
        ('KUBELET_ARGS="--v=2 --config"\n', STATIC, "a flag without a value"),
        ('A="open\n', STATIC, "open quote"),
        ("", {"cpuManagerPolicy": "$(reboot)"}, "a shell would interpret"),
        ('A="--cpu-manager-policy\u00a0none"\n', STATIC, "f, line 1: U\\+00A0 NO-BREAK SPACE"),
        ("#" * 300_000, STATIC, "longer than 262144"),
    ],
    ids=["comment", "no value", "open quote", "shell characters", "no-break space", "size"],
)
def test_refusals(text, patch, message):
    with pytest.raises(CpuManagerError, match=message):
        patch_text(text, "f", patch)
