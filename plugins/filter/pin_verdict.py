# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The filter `pin_verdict`. Its documentation is in pin_verdict.yml."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.utils.unsafe_proxy import wrap_var

from ..plugin_utils._actions.base import plain
from ..plugin_utils._common.errors import CpuManagerError
from ..plugin_utils._formats.documents import load_document
from ..plugin_utils._kubelet.admission.case import judge_pods
from ..plugin_utils._kubelet.limits import require_small


def pin_verdict(case: Mapping[str, Any]) -> dict[str, Any]:
    try:
        require_small(case, "The input")
        # Names and findings quote the input, which must never be templated.
        return wrap_var(judge_pods(plain(case), load_document))
    except CpuManagerError as error:
        raise AnsibleFilterError(f"pin_verdict: {error}") from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"pin_verdict": pin_verdict}
