"""Which proxy leads to a server, by the rules of Go's HTTP client."""

from __future__ import annotations

import ipaddress
import re
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from .endpoint import invalid


def is_url(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in schemes and bool(host) and parts.port != 0 and not re.search(r"[^!-~]", url)
    except ValueError:
        return False


def proxy_for(url: str, found: Mapping[str, Any], environ: Mapping[str, str]) -> str | None:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    proxy, exceptions = found.get("proxy"), found.get("no_proxy", "")
    if not proxy:
        proxy = environ.get(f"{parts.scheme.upper()}_PROXY") or environ.get(f"{parts.scheme}_proxy")
        exceptions += f",localhost,127.0.0.0/8,::1,{environ.get('NO_PROXY') or environ.get('no_proxy') or ''}"
    if not proxy or any(_covers(entry.strip(), parts.hostname or "", port) for entry in exceptions.split(",")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not is_url(proxy, ("http", "https", "socks5", "socks5h")):
        raise invalid(
            "The proxy for the API server is not an http://, https:// or socks5:// URL.",
            "Correct the kubeconfig's `proxy-url`, HTTPS_PROXY or K8S_AUTH_PROXY (the modules' `proxy`).",
        )
    return proxy


def proxy_tls(proxy: str | None, cluster_ca: str | None = None) -> ssl.SSLContext | None:
    """An https:// proxy is trusted by the system's CAs, or by the cluster's, where kubectl looks."""
    if not (proxy or "").startswith("https:"):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    if cluster_ca:
        context.load_verify_locations(cluster_ca)
    return context


def _covers(entry: str, host: str, port: int) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = entry.lower().removesuffix(f":{port}").lstrip("*.")
        return entry == "*" or (bool(domain) and (host == domain or host.endswith(f".{domain}")))
