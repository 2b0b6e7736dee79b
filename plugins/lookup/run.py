# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
name: run
short_description: Hosts and batches of the current run, for the plays of a playbook
description:
  - The roles work out who takes part in each play. This lookup hands that to C(hosts) and C(serial).
  - You need it only to write your own copy of one of the collection's playbooks.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
options:
  _terms:
    description:
      - V(targets) gives the hosts to read.
      - V(wave_hosts) gives the hosts to change, in order, and V(wave_sizes) how many of them go in each wave.
      - V(platform_hosts) gives the hosts that Rancher or OpenShift 4 changes.
      - V(halted) gives whether a step has failed.
      - V(ended_early) gives whether the deadline or the C(stop) playbook has ended the run.
      - V(hooks) gives the names of the hooks that any host has, and V(hook_files) their files.
      - V(reporters) gives the hosts that failed in a change, or else one host to print the report.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Change the nodes, wave by wave
  hosts: "{{ query('nodeops.cpu_manager.run', 'wave_hosts') }}"
  serial: "{{ query('nodeops.cpu_manager.run', 'wave_sizes') }}"
  gather_facts: false
  tasks:
    - name: Drain the wave
      ansible.builtin.import_role:
        name: nodeops.cpu_manager.drain
        tasks_from: wave
"""

RETURN = r"""
_list:
  description: The answer. Where there is no host, it is a pattern that matches none.
  type: list
  elements: raw
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils._fleet.records import Records
from ..plugin_utils._fleet.store import shared_store
from ..plugin_utils._run.plays import answer


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[Any]:
        records, answers = Records(shared_store()), []
        for term in terms:
            found = answer(records, str(term), check_mode=bool((variables or {}).get("ansible_check_mode")))
            if found is None:
                raise AnsibleLookupError(f'nodeops.cpu_manager.run does not know "{term}"; see its documentation.')
            answers += found
        return answers
