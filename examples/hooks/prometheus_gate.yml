---
# Lets a node be drained only while Prometheus has no firing alert:
#
#   -e cpu_manager_before_drain_tasks=prometheus_gate.yml -e gate_url=https://prometheus.example.com
#
# gate_query says what counts. By default that is every critical alert, and it gets 5 minutes to clear.
# A Prometheus that does not answer keeps the gate shut.
- name: Wait until no alert is firing
  ansible.builtin.uri:
    url: "{{ gate_url | regex_replace('/+$', '') }}/api/v1/query"
    method: POST
    body_format: form-urlencoded
    body:
      query: "{{ gate_query | default(gate_critical_alerts) }}"
    timeout: 10
  vars:
    gate_critical_alerts: ALERTS{alertstate="firing",severity="critical"}
  delegate_to: localhost
  become: false
  register: gate_answer
  until: gate_answer.json.data.result | default(['no answer']) | length == 0
  retries: "{{ gate_retries | default(30) }}"
  delay: "{{ gate_delay | default(10) }}"
