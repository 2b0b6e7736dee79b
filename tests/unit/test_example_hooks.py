"""The two example hooks, by real Ansible, against a local server that answers as Prometheus or a chat does."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import pytest

HOOKS = Path(__file__).parents[2] / "examples/hooks"
HOOK = {"name": "after_release", "node": "w1", "playbook": "rollout", "run_id": "0123abcd"}
FIRING = [{"metric": {"alertname": "DiskFull"}, "value": [1, "1"]}]
# By the first part of the path: the statuses and alerts of one answer after another. The last one repeats.
ANSWERS = {"clears": [(200, FIRING), (200, [])], "fires": [(200, FIRING)], "chat": [(200, [])], "down": [(503, [])]}
CASES = {
    "clears": ("prometheus_gate", "gate_url"),
    "fires": ("prometheus_gate", "gate_url"),
    "down": ("prometheus_gate", "gate_url"),
    "chat/secret": ("webhook", "webhook_url"),
    "down/secret": ("webhook", "webhook_url"),
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The requests by path, and Ansible's output."""
    requests = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            earlier = requests.setdefault(self.path, [])
            answers = ANSWERS[self.path.split("/")[1]]
            status, alerts = answers[min(len(earlier), len(answers) - 1)]
            earlier.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            vector = {"status": "success", "data": {"resultType": "vector", "result": alerts}}
            self.wfile.write(json.dumps(vector if status == 200 else {"status": "error"}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        tasks = [
            {
                "block": [{"include_tasks": f"{HOOKS}/{file}.yml"}, {"debug": {"msg": f"passed {path[:9]}."}}],
                "rescue": [{"debug": {"msg": f"failed {path[:9]}."}}],
                "vars": {variable: f"http://127.0.0.1:{server.server_port}/{path}"},
            }
            for path, (file, variable) in CASES.items()
        ]
        variables = {"nodeops_cpu_manager_hook": HOOK, "gate_retries": 1, "gate_delay": 0}
        play = tmp_path_factory.mktemp("hooks") / "play.json"
        play.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}]))
        environment = {**os.environ, "no_proxy": "127.0.0.1", "ANSIBLE_PIPELINING": "1"}
        command = [sys.executable, "-m", "ansible", "playbook", play]
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stdout + done.stderr
    return requests, done.stdout + done.stderr


def test_the_gate_waits_for_alerts_to_clear(played):
    requests, output = played
    queries = [parse_qs(body)["query"] for body in requests["/clears/api/v1/query"]]
    assert "passed clears." in output and queries == [['ALERTS{alertstate="firing",severity="critical"}']] * 2


def test_the_gate_stays_shut_while_one_fires_or_prometheus_is_down(played):
    assert "failed fires." in played[1] and "failed down." in played[1]


def test_the_webhook_names_the_node_and_the_run_and_hides_its_url(played):
    requests, output = played
    assert [*map(json.loads, requests["/chat/secret"])] == [{"text": "w1 is back in service (rollout, run 0123abcd)."}]
    assert "secret" not in output


def test_a_message_that_is_not_delivered_does_not_stop_the_run(played):
    assert "passed down/secr." in played[1] and played[1].count("did not take the message (status 503)") == 1
