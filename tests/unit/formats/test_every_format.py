"""What holds for all formats, on one sample of each."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.file_formats import (
    FORMATS,
    choose_format,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.k3s import k3s_config
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift3 import (
    node_config as openshift3_node_config,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1 import rke_cluster
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.flag_list import patch_flags
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import merge_settings
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.formats.support import IN_EVERY_SAMPLE, SAMPLES, SECRET, STATIC, damaged, editor_of, patches, text_of

every_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
PATCH = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0", "kubeReserved": {"cpu": "1"}, "featureGates": None}
HABITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text.removesuffix("\n"),
    "latin-1": lambda text: text.encode("latin-1").decode("utf-8", "surrogateescape"),
    "emoji": lambda text: text.replace("planted", "\U0001f511"),
}


@every_sample
def test_reads_the_settings_and_tells_the_format(sample):
    assert editor_of(sample).read_settings(text_of(sample), "f") == IN_EVERY_SAMPLE
    assert choose_format(text_of(sample), "f", "auto") == sample.stem


@every_sample
def test_another_format_is_refused(sample):
    for name in set(FORMATS) - {sample.stem}:
        with pytest.raises(CpuManagerError, match=f"looks like {sample.stem}"):
            choose_format(text_of(sample), "f", name)


@every_sample
def test_a_new_value_changes_only_its_own_characters(sample):
    text = text_of(sample)
    assert editor_of(sample).patch_text(text, "f", STATIC) == text.replace("none", "static")


@every_sample
@pytest.mark.parametrize("habit", HABITS)
def test_a_file_saved_another_way_gives_the_same_result_and_keeps_its_style(sample, habit):
    save, patch_text = HABITS[habit], editor_of(sample).patch_text
    assert patch_text(save(text_of(sample)), "f", PATCH) == save(patch_text(text_of(sample), "f", PATCH))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("text", ["", "\n", "# only a comment"])
def test_an_empty_file_is_filled(name, text):
    edited = FORMATS[name].patch_text(text, "f", STATIC)
    assert edited.startswith(text)
    assert FORMATS[name].read_settings(edited, "f") == STATIC
    assert FORMATS[name].patch_text(text, "f", {"cpuManagerPolicy": None, "kubeReserved": {"cpu": None}}) == text


@pytest.mark.parametrize("name", FORMATS)
def test_utf_16_is_named(name):
    with pytest.raises(CpuManagerError, match="UTF-16"):
        FORMATS[name].read_settings("a: b\n".encode("utf-16").decode("utf-8", "surrogateescape"), "f")


@every_sample
@settings(max_examples=30)
@given(series=st.lists(patches, min_size=1, max_size=3))
def test_only_the_intended_settings_change_and_a_second_edit_changes_nothing(sample, series):
    editor, text, expected = editor_of(sample), text_of(sample), IN_EVERY_SAMPLE
    for patch in series:
        text, expected = editor.patch_text(text, "f", patch), merge_settings(expected, patch)
        assert editor.read_settings(text, "f") == expected
        assert editor.patch_text(text, "f", patch) == text
    for kept in (SECRET, "für", "180", "10.96.0.10", "WantedBy", "kind: Namespace"):
        assert text.count(kept) == text_of(sample).count(kept)


@pytest.mark.parametrize(
    ("name", "flags_of"),
    [
        ("k3s_config", lambda text, path: [flag for flag, _ in k3s_config.merged_kubelet_args([(path, text)])]),
        ("rke_cluster", rke_cluster.kubelet_flags),
        ("openshift3_node_config", openshift3_node_config.kubelet_flags),
    ],
)
@settings(max_examples=30)
@given(series=st.lists(patches, min_size=1, max_size=3))
def test_lists_and_maps_get_the_very_strings_of_a_patched_command_line(name, flags_of, series):
    text = text_of(next(sample for sample in SAMPLES if sample.stem == name))
    flags = flags_of(text, "f")
    for patch in series:
        text, flags = FORMATS[name].patch_text(text, "f", patch), patch_flags(flags, patch)
        assert sorted(flags_of(text, "f")) == sorted(flags)


@every_sample
@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_file_gives_a_result_or_our_own_error_without_its_content(sample, data):
    text = data.draw(damaged(text_of(sample)))
    try:
        choose_format(text, "the-file", sample.stem)
        edited = editor_of(sample).patch_text(text, "the-file", PATCH)
    except CpuManagerError as error:
        assert "the-file" in error.message
        assert SECRET not in str(error)
    else:
        assert editor_of(sample).read_settings(edited, "the-file")["cpuManagerPolicy"] == "static"
        assert editor_of(sample).patch_text(edited, "the-file", PATCH) == edited
