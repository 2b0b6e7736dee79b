"""A kubeconfig's `auth-provider: oidc`.

The official package skips the issuer's certificate unless a CA is named, and cannot refresh for a public client.
"""

from __future__ import annotations

import base64
import http.client
import json
import os
import ssl
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus, urlencode, urlsplit, urlunsplit

from .client import ApiUnreachable, Json, json_object, open_transport, reason_of
from .endpoint import Endpoint, basic_authorization, invalid
from .proxies import is_url, proxy_for, proxy_tls

EXPIRY_MARGIN = 30
TIMEOUT = 30

# The newest tokens, by the refresh token that a kubeconfig holds. An issuer may accept each refresh token only once.
_refreshed: dict[tuple[str, str], dict[str, str]] = {}

_LOG_IN = "Log in to the identity provider again, so that the kubeconfig gets new tokens."
_CHECK_ISSUER = "Check that the controller can reach `idp-issuer-url`, and run again."
# Nothing else of an issuer's refusal is quoted: it may echo a token.
_OAUTH_ERRORS = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type")


def expiry_of(id_token: str) -> float | None:
    """0 for what is no JWT. The signature is the API server's to check."""
    try:
        __, claims, __ = id_token.split(".")
        expiry = json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp")
        return None if expiry is None else float(expiry)
    except (ValueError, TypeError, AttributeError):
        return 0


def current_tokens(label: str, config: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    """`id-token` and, if there is one, `refresh-token`: those of `config` while they last, and then new ones."""
    tokens = {name: config[name] for name in ("id-token", "refresh-token") if config.get(name)}
    login = (config.get("idp-issuer-url", ""), tokens.get("refresh-token", ""))
    if _is_stale(tokens):
        tokens = _refreshed.get(login, tokens)
    if _is_stale(tokens):
        tokens = _refreshed[login] = _refresh(label, {**config, **tokens}, environ)
    return tokens


def _is_stale(tokens: Mapping[str, str]) -> bool:
    expiry = expiry_of(tokens.get("id-token", ""))
    return expiry is not None and expiry <= time.time() + EXPIRY_MARGIN


def _refresh(label: str, config: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    for key in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(key):
            raise invalid(f"{label} has no valid OIDC `id-token`, and no `{key}` to get one with.", _LOG_IN)
    issuer = _Issuer(label, config, environ)
    status, discovery = issuer.ask(f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration")
    url = discovery.get("token_endpoint")
    if not isinstance(url, str):
        raise invalid(f"{issuer.failed}: it answered {status} and named no token endpoint.", "Check `idp-issuer-url`.")

    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client, secret = str(config["client-id"]), str(config.get("client-secret") or "")
    # Issuers differ in where they want a client's secret, so the header is tried first and then the form.
    if secret:
        status, answer = issuer.ask(url, form, basic_authorization(quote_plus(client), quote_plus(secret)))
    if not secret or status != 200:
        status, answer = issuer.ask(url, {**form, "client_id": client, **({"client_secret": secret} if secret else {})})
    if status != 200:
        reason = f" ({answer['error']})" if answer.get("error") in _OAUTH_ERRORS else ""
        raise invalid(f"{issuer.failed}: it answered {status}{reason}.", _LOG_IN)
    if not isinstance(answer.get("id_token"), str):
        raise invalid(f"{issuer.failed}: its answer has no id_token.", "Log in again, with the scope `openid`.")
    return {"id-token": answer["id_token"], "refresh-token": answer.get("refresh_token") or config["refresh-token"]}


class _Issuer:
    def __init__(self, label: str, config: Mapping[str, Any], environ: Mapping[str, str]) -> None:
        self.failed = f"{label} has no valid OIDC `id-token`, and its issuer gave no new one"
        self._environ = environ
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if data := config.get("idp-certificate-authority-data"):
                self._tls.load_verify_locations(cadata=base64.b64decode(data).decode())
            elif path := config.get("idp-certificate-authority"):
                self._tls.load_verify_locations(os.path.expanduser(path))
            else:
                self._tls.load_default_certs()
        except (OSError, ValueError):
            raise invalid(f"{label} has an `idp-certificate-authority` that cannot be read.", "Correct it.") from None

    def ask(self, url: str, form: Json | None = None, authorization: str | None = None) -> tuple[int, Json]:
        """An issuer that is away raises ApiUnreachable, so that waits outlast it as they do the API server."""
        if not is_url(url, ("http", "https")):
            raise invalid(f"{self.failed}: its address is not a URL.", "Check `idp-issuer-url`.")
        parts, proxy = urlsplit(url), proxy_for(url, {}, self._environ)
        tls = self._tls if parts.scheme == "https" else None
        transport = open_transport(
            Endpoint(f"{parts.scheme}://{parts.netloc}", tls, authorization, proxy, proxy_tls(proxy))
        )
        target = urlunsplit(("", "", parts.path or "/", parts.query, ""))
        headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
        try:
            body = urlencode(form).encode() if form else None
            response = transport.send("POST" if form else "GET", target, body, headers, TIMEOUT)
        except ssl.SSLCertVerificationError as error:
            raise invalid(
                f"{self.failed}: its certificate is not trusted: {error.verify_message.rstrip('.')}.",
                "Name the issuer's CA in the kubeconfig's `idp-certificate-authority`.",
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise ApiUnreachable(f"{self.failed}: {reason_of(error)}.", _CHECK_ISSUER) from None
        if response.status == 429 or response.status >= 500:
            raise ApiUnreachable(f"{self.failed}: it answered {response.status}.", _CHECK_ISSUER)
        return response.status, json_object(response.body) or {}
