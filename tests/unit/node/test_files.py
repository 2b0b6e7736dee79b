import os

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import files
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.errors import NodeError
from hypothesis import given
from hypothesis import strategies as st


@given(st.binary() | st.text().map(str.encode))
def test_any_bytes_survive_the_trip_as_text(content):
    assert files.encode(files.decode(content)) == content


def test_a_write_keeps_the_symlink_and_the_mode_and_leaves_nothing_behind(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to("real")
    files.write_atomically(str(link), b"new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


def test_a_write_keeps_extended_attributes_as_it_keeps_a_selinux_label(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    try:
        os.setxattr(path, "user.label", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    files.write_atomically(str(path), b"new")
    assert os.getxattr(path, "user.label") == b"kept"


def test_a_pipe_and_a_huge_file_are_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "huge", "wb") as stream:
        stream.truncate(files.MAX_FILE_BYTES + 1)
    for name, words in (("pipe", "not a regular file"), ("huge", "larger than 16 MiB")):
        with pytest.raises(NodeError, match=words):
            files.read_bytes(str(tmp_path / name))
