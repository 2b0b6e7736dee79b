import json
import socket
import sys
import tempfile

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import connection
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiUnreachable, explanation
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import (
    chosen_options,
    connect,
    endpoint_for,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.endpoint import Response
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.proxies import proxy_for
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit.cluster.local_server import kubeconfig

SECRET = "s3cret-token"


@pytest.fixture
def resolve(tmp_path):
    """Works out the endpoint without connecting to it."""

    def endpoint(options, **environ):
        environ = {"HOME": str(tmp_path), **environ}
        return endpoint_for(chosen_options(options, environ), environ)

    return endpoint


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def test_there_is_no_default_address(resolve):
    with pytest.raises(CpuManagerError, match="No cluster is configured"):
        resolve({})


def test_sources_in_order(resolve, tmp_path):
    written(tmp_path / ".kube" / "config", kubeconfig("home"))
    environ = {}
    assert resolve({}).url == "https://home.invalid:6443"
    for variable in ("KUBECONFIG", "K8S_AUTH_KUBECONFIG"):
        environ[variable] = written(tmp_path / variable, kubeconfig(variable))
        assert resolve({}, **environ).url == f"https://{variable}.invalid:6443"
    assert resolve({"kubeconfig": kubeconfig("option")}, **environ).url == "https://option.invalid:6443"


def test_an_awx_credential_is_enough(resolve):
    endpoint = resolve({}, K8S_AUTH_HOST="awx.invalid", K8S_AUTH_API_KEY=f"{SECRET}\n", K8S_AUTH_VERIFY_SSL="False")
    assert (endpoint.url, endpoint.authorization) == ("https://awx.invalid", f"Bearer {SECRET}")
    assert not endpoint.tls.check_hostname
    assert SECRET not in repr(endpoint)


def test_only_an_option_redirects_a_kubeconfig_option(resolve):
    assert resolve({"kubeconfig": kubeconfig()}, K8S_AUTH_HOST="b.invalid").url == "https://a.invalid:6443"
    assert resolve({"kubeconfig": kubeconfig(), "host": "b.invalid"}).url == "https://b.invalid"


def test_the_first_of_several_files_names_the_context(resolve, tmp_path):
    paths = [written(tmp_path / name, kubeconfig(name)) for name in ("first", "second")]
    assert resolve({}, KUBECONFIG=":".join(paths)).url == "https://first.invalid:6443"


def test_a_pod_uses_its_service_account(resolve, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "SERVICE_ACCOUNT", tmp_path)
    environ = {"KUBERNETES_SERVICE_HOST": "2001:db8::1", "KUBERNETES_SERVICE_PORT": "443"}
    with pytest.raises(CpuManagerError, match="no service account token"):
        resolve({}, **environ)
    written(tmp_path / "token", SECRET)
    endpoint = resolve({"validate_certs": False}, **environ)
    assert (endpoint.url, endpoint.authorization) == ("https://[2001:db8::1]:443", f"Bearer {SECRET}")


def login_plugin(script):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}}


def test_a_login_plugin_sees_the_tasks_environment_and_its_token_expires(resolve, tmp_path):
    status = {"token": "$PROFILE", "expirationTimestamp": "2100-01-01T00:00:00Z"}
    answer = json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})
    config = kubeconfig(user=login_plugin(f"cat <<END\n{answer}\nEND"))
    for source in (config, written(tmp_path / "config", config)):
        endpoint = resolve({"kubeconfig": source}, PROFILE="staging")
        assert (endpoint.authorization, endpoint.expires_at) == ("Bearer staging", 4102444800 - 30)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (f"users:\n- token: {SECRET}: [\n", "not valid YAML at line 2"),
        (SECRET, "structure of a kubeconfig"),
        ("", "file is empty"),
        ({**kubeconfig(), "current-context": "b"}, "has no context 'b'"),
        ({**kubeconfig(), "users": [{"name": "a", "token": SECRET}]}, "no key `user`"),
        (kubeconfig(**{"certificate-authority": "gone.crt"}), "File does not exist"),
        (kubeconfig(server="https://a.invalid:port"), "not a URL"),
        (kubeconfig(user={"token": f"{SECRET}\nmore"}), "line breaks"),
        (kubeconfig(user=login_plugin(f"echo {SECRET} >&2; exit 1")), "'sh', which gave no credentials"),
    ],
)
def test_a_broken_kubeconfig_is_explained_without_its_secrets(resolve, tmp_path, caplog, content, told):
    with pytest.raises(CpuManagerError, match=told) as raised:
        resolve({"kubeconfig": written(tmp_path / "config", content)})
    assert SECRET not in str(raised.value) + caplog.text


@pytest.mark.parametrize("text", [json.dumps(kubeconfig()), f"users:\n- token: {SECRET}"])
def test_content_given_as_a_path_is_not_quoted(resolve, text):
    with pytest.raises(CpuManagerError, match="neither a path nor a dictionary") as raised:
        resolve({"kubeconfig": text})
    assert SECRET not in str(raised.value)


def test_inline_keys_leave_no_file_behind(resolve, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    config = kubeconfig(user={"client-certificate-data": "Y2VydA==", "client-key-data": "a2V5"})
    for _ in range(2):
        with pytest.raises(CpuManagerError, match="client certificate .* cannot be loaded: it is not"):
            resolve({"kubeconfig": config})
    assert list(tmp_path.iterdir()) == []


def test_a_missing_package_is_named(resolve, monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes.config", None)
    connection.preload()
    with pytest.raises(CpuManagerError, match="pip install"):
        resolve({"kubeconfig": kubeconfig()})


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.corp.invalid", "", True),
        ("api.corp.invalid", "other, .corp.invalid", False),
        ("api.mycorp.invalid", "corp.invalid", True),
        ("192.0.2.7", "192.0.2.0/24", False),
        ("127.0.0.1", "", False),
    ],
)
def test_proxy_variables(host, no_proxy, proxied):
    environ = {"HTTPS_PROXY": "proxy.invalid:3128", "NO_PROXY": no_proxy}
    assert proxy_for(f"https://{host}:6443", {}, environ) == ("http://proxy.invalid:3128" if proxied else None)


def test_a_closed_port_is_unreachable():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        host = f"https://me:{SECRET}@127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ApiUnreachable, match="Connection refused") as raised:
            connect({"host": host, "api_key": SECRET}, {}).get("/version")
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "body", [f"<p>Bearer {SECRET}</p>", json.dumps({"kind": "Status", "message": f"bad {SECRET}"})]
)
def test_an_echoed_token_is_not_quoted(body):
    assert explanation(Response(403, {}, body.encode()), f"Bearer {SECRET}") in ("Forbidden", "bad (hidden)")
