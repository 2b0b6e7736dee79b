"""The lab's own certificate authority, made anew with each lab."""

import base64
import datetime
import ipaddress
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


def issue(name: str, group: str = "", address: str = "", authority: Path | None = None) -> tuple[bytes, bytes]:
    """A certificate and its key, signed by the `ca.crt` in the directory `authority`, or else an authority itself."""
    key = ec.generate_private_key(ec.SECP256R1())
    fields = [(NameOID.ORGANIZATION_NAME, group), (NameOID.COMMON_NAME, name)]
    subject = x509.Name([x509.NameAttribute(oid, value) for oid, value in fields if value])
    issuer, signer = subject, key
    if authority:
        issuer = x509.load_pem_x509_certificate((authority / "ca.crt").read_bytes()).subject
        signer = serialization.load_pem_private_key((authority / "ca.key").read_bytes(), None)
    now = datetime.datetime.now(datetime.timezone.utc)
    day = datetime.timedelta(days=1)
    builder = (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + 365 * day
        )
        .add_extension(x509.BasicConstraints(ca=not authority, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    if not authority:
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
        builder = builder.add_extension(signs_certificates, critical=True)
    if address:
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        builder = builder.add_extension(names, critical=False)
    private = key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    return builder.sign(signer, hashes.SHA256()).public_bytes(PEM), private


def kubeconfig(server: str, authority: Path, login: str | tuple[bytes, bytes], namespace: str = "default") -> str:
    """The text of a kubeconfig that logs in with a token, or with a certificate and its key."""
    if isinstance(login, str):
        user = {"token": login}
    else:
        user = {"client-certificate-data": _encode(login[0]), "client-key-data": _encode(login[1])}
    cluster = {"server": server, "certificate-authority-data": _encode((authority / "ca.crt").read_bytes())}
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}],
            "current-context": "lab",
        }
    )


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
