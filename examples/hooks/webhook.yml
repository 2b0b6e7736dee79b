---
# Posts a line about the node to a chat or any other webhook. It suits all three hooks:
#
#   -e cpu_manager_after_release_tasks=webhook.yml -e webhook_url=https://chat.example.com/hooks/...
#
# A message that cannot be delivered gives a warning and does not stop the run.
- name: Post to the webhook
  ansible.builtin.uri:
    url: "{{ webhook_url }}"
    method: POST
    body_format: json
    body:
      text: >-
        {{ nodeops_cpu_manager_hook.node }} {{ webhook_news[nodeops_cpu_manager_hook.name] }}
        ({{ nodeops_cpu_manager_hook.playbook }}, run {{ nodeops_cpu_manager_hook.run_id }}).
    status_code: [200, 201, 202, 204]
    timeout: 10
  vars:
    webhook_news:
      before_drain: is about to be drained
      before_uncordon: is about to take pods again
      after_release: is back in service
  delegate_to: localhost
  become: false
  no_log: true  # the URL is usually the secret
  register: webhook_answer
  ignore_errors: true

- name: Warn that the message was not delivered
  ansible.builtin.debug:
    msg: "The webhook did not take the message (status {{ webhook_answer.status | default('unknown') }})."
  when: webhook_answer is failed
