"""The user entry of a kubeconfig, field by field."""

import base64
import json
import time
from urllib.parse import parse_qsl

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import login_command, oidc
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiUnreachable, concurrently
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect, endpoint_for
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.lab import certificates
from tests.unit.cluster.local_server import authority, kubeconfig, server_tls, serving

SECRET = "s3cret-token"
EXEC_V1 = "client.authentication.k8s.io/v1"


def log_in(source, **options):
    return endpoint_for({"kubeconfig": source, **options}, {})


def saved(path, config):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    return str(path)


def command(script="", **fields):
    return {"exec": {"apiVersion": EXEC_V1, "command": "/bin/sh", "args": ["-c", script], **fields}}


def printing(version=EXEC_V1, **status):
    return f"printf %s '{json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status})}'"


@pytest.mark.parametrize(
    ("config", "told"),
    [
        (kubeconfig(user={"as-groups": ["a"]}), "`as-groups` without `as`"),
        (kubeconfig(user={"as-uid": "1"}), "`as-uid` without `as`"),
        (kubeconfig(user={"as": "me", "as-groups": "admins"}), "`as-groups` that cannot be sent"),
        (kubeconfig(user={"as": "me\r\nX: y"}), "`as` that cannot be sent"),
        (kubeconfig(user={"as": "me", "as-user-extra": ["a"]}), "`as-user-extra` that is not a map"),
        (kubeconfig(user={"token": SECRET, "act-as": "me"}), "field `act-as`"),
        (kubeconfig(user={"auth-provider": {"name": "azure", "config": {"access-token": SECRET}}}), "'azure'"),
        (kubeconfig(user={"auth-provider": {"name": "oidc", "config": {}}}), "no `refresh-token`"),
        (kubeconfig(user={"tokenFile": "gone"}), "gone: No such file"),
        (kubeconfig(user={"tokenFile": "/dev/null"}), "`tokenFile` that is empty"),
        (kubeconfig(user={"username": "me"}), "`username` without `password`"),
        (kubeconfig(user=command(interactiveMode="Always")), "`interactiveMode: Always`"),
        (kubeconfig(user=command(apiVersion="")), "without `apiVersion`"),
        (kubeconfig(user=command(command="no-such-login", installHint="Get\nit.")), "cannot be run.*Get it."),
        (kubeconfig(user=command(f"echo {SECRET}")), "printed no ExecCredential"),
        (kubeconfig(user=command(printing("v0", token=SECRET))), "not of the `apiVersion`"),
        (kubeconfig(user=command(printing(clientKeyData=SECRET))), "neither a token nor"),
        (kubeconfig(**{"insecure-skip-tls-verify": "never"}), "`insecure-skip-tls-verify` that is not a boolean"),
        (kubeconfig(**{"proxy-url": "ftp://b.invalid"}), "`proxy-url`"),
        ({**kubeconfig(), "users": []}, "has no user 'a'"),
        ({**kubeconfig(), "users": kubeconfig()["users"] * 2}, "user 'a' twice"),
        ({**kubeconfig(), "clusters": None}, "has no cluster 'a'"),
    ],
)
def test_what_does_not_work_is_refused_by_name(config, told):
    with pytest.raises(CpuManagerError, match=told) as raised:
        log_in(config)
    assert SECRET not in str(raised.value)


def test_empty_fields_count_as_absent():
    user = {"token": "", "as": "", "as-user-extra": {}, "exec": None, "username": "me", "password": "pw"}
    endpoint = log_in(kubeconfig(user=user, **{"certificate-authority": "", "api-version": "v1"}))
    assert (endpoint.authorization, endpoint.impersonation) == ("Basic bWU6cHc=", ())


def test_false_as_text_does_not_switch_verification_off():
    assert log_in(kubeconfig(**{"insecure-skip-tls-verify": "false"})).tls.check_hostname


def test_a_token_option_replaces_the_login_and_keeps_the_impersonation():
    endpoint = log_in(kubeconfig(user={**command("exit 1"), "as": "me"}), api_key="other")
    assert (endpoint.authorization, endpoint.impersonation) == ("Bearer other", (("Impersonate-User", "me"),))


def test_a_token_file_outranks_a_token_while_it_exists(tmp_path):
    path = saved(tmp_path / "config", kubeconfig(user={"token": "old", "tokenFile": "token"}))
    assert log_in(path).authorization == "Bearer old"
    (tmp_path / "token").write_text("new\n")
    assert log_in(path).authorization == "Bearer new"


def test_a_login_command_is_found_beside_its_own_file_and_told_about_the_cluster(tmp_path):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    ca = authority(tmp_path)
    user = command(command="./login", provideClusterInfo=True, env=[{"name": "TO", "value": str(tmp_path / "told")}])
    config = kubeconfig(user=user, extensions=extensions, **{"certificate-authority": "ca.crt"})
    paths = [saved(tmp_path / "users" / "config", {"users": config.pop("users")}), saved(tmp_path / "config", config)]
    program = tmp_path / "users" / "login"
    answer = printing(token="t", expirationTimestamp="2100-01-01T01:00:00.123456789+01:00")
    program.write_text(f'#!/bin/sh\nprintf %s "$KUBERNETES_EXEC_INFO" > "$TO"\n{answer}')
    program.chmod(0o700)

    assert log_in(":".join(paths)).expires_at == 4102444800 - 30

    with open(ca, "rb") as file:
        cluster = {
            "server": "https://a.invalid:6443",
            "certificate-authority-data": base64.b64encode(file.read()).decode(),
        }
    spec = {"interactive": False, "cluster": {**cluster, "config": {"audience": "x"}}}
    assert json.loads((tmp_path / "told").read_text())["spec"] == spec


def test_a_login_command_can_give_both_a_certificate_and_a_token(tmp_path):
    trusted = {"certificate-authority": authority(tmp_path)}
    certificate, key = (pem.decode() for pem in certificates.issue("me", authority=tmp_path))
    user = command(printing(token="t", clientCertificateData=certificate, clientKeyData=key))
    with serving(tls=server_tls(tmp_path)) as server:
        connect({"kubeconfig": kubeconfig(user=user, server=server.url, **trusted)}, {}).get("/x")
    (request,) = server.requests
    assert request.headers["Authorization"] == "Bearer t" and request.certificate["subject"][0][0][1] == "me"


def test_a_login_command_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(login_command, "TIMEOUT", 0.1)
    with pytest.raises(CpuManagerError, match="did not end"):
        log_in(kubeconfig(user=command("exec sleep 600")))


def test_the_gcp_provider_gives_its_token():
    provider = {"name": "gcp", "config": {"access-token": "t", "expiry": "2100-01-01T00:00:00Z"}}
    assert log_in(kubeconfig(user={"auth-provider": provider})).authorization == "Bearer t"


def jwt(lifetime):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + lifetime}).encode()).decode()
    return f"e30.{claims.rstrip('=')}.c2ln"


@pytest.fixture
def issuer(tmp_path, monkeypatch):
    """A stand-in that follows RFC 6749, section 6, and accepts each refresh token once."""
    monkeypatch.setattr(oidc, "_refreshed", {})

    def answer(request):
        if request.target == "/realm/.well-known/openid-configuration":
            return {"token_endpoint": f"{server.url}/token?p=1"}
        form = dict(parse_qsl(request.body))
        if request.target != "/token?p=1" or not server.knows_client(request.headers["Authorization"], form):
            return 401, {"error": "invalid_client"}, {}
        if (form["grant_type"], form["refresh_token"]) != ("refresh_token", f"{SECRET}-{len(server.issued)}"):
            return 400, {"error": "invalid_grant", "error_description": form["refresh_token"]}, {}
        server.issued.append(jwt(3600))
        return {"id_token": server.issued[-1], "refresh_token": f"{SECRET}-{len(server.issued)}"}

    def config(**changes):
        fields = {"idp-issuer-url": f"{server.url}/realm/", "idp-certificate-authority": ca, "client-id": "k8s"}
        fields.update({"id-token": jwt(-1), "refresh-token": f"{SECRET}-0", **changes})
        return kubeconfig(user={"auth-provider": {"name": "oidc", "config": fields}})

    ca = authority(tmp_path)
    with serving(answer, tls=server_tls(tmp_path)) as server:
        server.issued, server.config = [], config
        server.knows_client = lambda header, form: form.get("client_id") == "k8s"
        yield server


def test_a_valid_id_token_is_used_until_it_expires(issuer):
    token = jwt(120)
    endpoint = log_in(issuer.config(**{"id-token": token}))
    assert endpoint.authorization == f"Bearer {token}" and endpoint.expires_at == oidc.expiry_of(token) - 30
    assert issuer.requests == []


@pytest.mark.parametrize(
    ("changes", "knows_client"),
    [
        ({"id-token": None}, lambda header, form: form.get("client_id") == "k8s" and not header),
        ({"client-secret": "a+b"}, lambda header, form: header == "Basic " + base64.b64encode(b"k8s:a%2Bb").decode()),
        ({"client-secret": "a+b"}, lambda header, form: form.get("client_secret") == "a+b"),
    ],
)
def test_an_id_token_is_refreshed_once_for_each_kind_of_client(issuer, changes, knows_client):
    issuer.knows_client = knows_client
    for _ in range(2):
        assert log_in(issuer.config(**changes)).authorization == f"Bearer {issuer.issued[0]}"
    assert len(issuer.issued) == 1


def test_a_rotated_refresh_token_is_saved_for_the_next_process(issuer, tmp_path):
    path = saved(tmp_path / "config", issuer.config())
    headers = concurrently(lambda _: log_in(path).authorization, range(4))
    oidc._refreshed.clear()
    assert {*headers, log_in(path).authorization} == {f"Bearer {token}" for token in issuer.issued}
    assert len(issuer.issued) == 1 and f"{SECRET}-1" in (tmp_path / "config").read_text()


def test_nothing_is_saved_against_the_users_word(issuer, tmp_path):
    config = issuer.config()
    log_in(saved(tmp_path / "config", config), persist_config=False)
    assert issuer.issued and yaml.safe_load((tmp_path / "config").read_text()) == config


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"refresh-token": f"{SECRET}-spent"}, r"400 \(invalid_grant\). Log in"),
        ({"idp-certificate-authority": ""}, "not trusted.*`idp-certificate-authority`"),
        ({"idp-certificate-authority-data": "AAAA"}, "`idp-certificate-authority` that cannot be read"),
        ({"idp-issuer-url": "nonsense"}, "`idp-issuer-url`"),
    ],
)
def test_a_failed_refresh_is_explained(issuer, changes, told):
    with pytest.raises(CpuManagerError, match=told) as raised:
        log_in(issuer.config(**changes))
    assert SECRET not in str(raised.value) and issuer.issued == []


def test_an_issuer_that_is_down_is_worth_waiting_for(issuer):
    issuer.answer = lambda request: (502, b"", {})
    with pytest.raises(ApiUnreachable, match="issuer .* answered 502"):
        log_in(issuer.config())
