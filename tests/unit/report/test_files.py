import errno
import os
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.files import NOT_WRITTEN, write_report
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import Report

from tests.unit.report.fleets import small_rollout


def contents(directory):
    return {path.name: path.read_text(encoding="utf-8") for path in directory.iterdir()}


def test_the_directory_is_created_and_the_paths_are_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = write_report(small_rollout(), "a/b")
    assert paths == {"json": str(tmp_path / "a/b/rollout.json"), "html": str(tmp_path / "a/b/rollout.html")}
    assert Path(paths["html"]).read_text(encoding="utf-8").startswith("<!DOCTYPE html>")


def test_a_run_replaces_the_last_one_and_a_plan_does_not(tmp_path):
    write_report(Report("rollout"), tmp_path)
    write_report(small_rollout(), tmp_path)
    write_report(Report("rollout", check_mode=True), tmp_path)
    written = contents(tmp_path)
    assert sorted(written) == ["rollout-check.html", "rollout-check.json", "rollout.html", "rollout.json"]
    assert "shop/db-0" in written["rollout.json"]


def test_a_file_in_the_directorys_place_is_named(tmp_path):
    (tmp_path / "reports").touch()
    with pytest.raises(CpuManagerError, match="reports cannot be created: a file has that name") as raised:
        write_report(small_rollout(), tmp_path / "reports")
    assert raised.value.code == NOT_WRITTEN


def test_a_disk_that_fills_at_the_second_file_leaves_the_last_report_whole(tmp_path, monkeypatch):
    write_report(Report("rollout"), tmp_path)
    before = contents(tmp_path)
    synced = []

    def fill_after_one_file(descriptor):
        if synced:
            raise OSError(errno.ENOSPC, "No space left on device")
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", fill_after_one_file)
    with pytest.raises(CpuManagerError, match="rollout.html cannot be written: No space left"):
        write_report(small_rollout(), tmp_path)
    assert contents(tmp_path) == before
