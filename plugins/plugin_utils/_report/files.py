"""Writes the report on the controller. A reader sees the old file or the new one, never a part."""

from __future__ import annotations

import contextlib
import json
import os
import re
import uuid
from pathlib import Path

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .html import render_html
from .model import Report

NOT_WRITTEN = Code("report_not_written", "error", "The report's files cannot be written on the controller.")


def write_report(report: Report, directory: str | os.PathLike[str], history: int = 0) -> dict[str, str]:
    """Returns the absolute paths, under `json` and `html`. `history` is how many runs keep a copy of theirs."""
    folder = Path(os.path.abspath(os.path.expanduser(directory)))
    # A plan has a name of its own, so that it does not replace the record of a real run.
    name = re.sub(r"[^\w-]", "_", report.playbook) + ("-check" if report.check_mode else "")
    texts = {"json": json.dumps(report.as_dict(), default=str) + "\n", "html": render_html(report)}
    paths = {kind: folder / f"{name}.{kind}" for kind in texts}

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise _not_written(f"The report directory {folder} cannot be created: {reason}.") from None
    _replace_files({paths[kind]: text for kind, text in texts.items()})
    if history and report.run_id and report.started:
        with contextlib.suppress(OSError, CpuManagerError):  # a copy is not worth the loss of the `Report:` line
            _keep_copy(
                folder / "history", name, re.sub(r"\D", "", report.started)[:14] + f"-{report.run_id}", texts, history
            )
    return {kind: str(path) for kind, path in paths.items()}


def _keep_copy(folder: Path, name: str, run: str, texts: dict[str, str], history: int) -> None:
    """Each playbook has its own count, so that hourly audits do not push a rollout out."""
    folder.mkdir(exist_ok=True)
    _replace_files({folder / f"{name}-{run}.{kind}": text for kind, text in texts.items()})
    ours = [path for path in folder.iterdir() if re.fullmatch(rf"{name}-\d{{14}}-[0-9a-f]+\.json", path.name)]
    for path in sorted(ours, key=lambda path: path.stat().st_mtime_ns)[:-history]:
        for kind in texts:
            path.with_suffix(f".{kind}").unlink(missing_ok=True)


def _replace_files(texts: dict[Path, str]) -> None:
    """All are written before any is renamed, so a full disk does not leave files from two different runs."""
    drafts = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}") for path in texts}
    try:
        for path, draft in drafts.items():
            with draft.open("x", encoding="utf-8") as file:
                file.write(texts[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise _not_written(f"The report {path} cannot be written: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def _not_written(message: str) -> CpuManagerError:
    return CpuManagerError(
        message, "Choose a report directory on the controller that you can write to and that has space.", NOT_WRITTEN
    )
