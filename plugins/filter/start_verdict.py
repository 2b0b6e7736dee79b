# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The filter `start_verdict`. Its documentation is in start_verdict.yml."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.utils.unsafe_proxy import wrap_var

from ..plugin_utils._actions.base import plain
from ..plugin_utils._common.errors import CpuManagerError
from ..plugin_utils._formats.documents import load_document
from ..plugin_utils._kubelet.case import judge_case
from ..plugin_utils._kubelet.limits import require_small


def start_verdict(case: Mapping[str, Any]) -> dict[str, Any]:
    try:
        require_small(case, "The input")
        # The findings quote text from files, which must never be templated.
        return wrap_var(judge_case(plain(case), load_document))
    except CpuManagerError as error:
        raise AnsibleFilterError(f"start_verdict: {error}") from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"start_verdict": start_verdict}
