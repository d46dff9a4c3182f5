"""A machine's own certificate authority, and the list of credentials that it has granted and not revoked."""

import hashlib
import json
import re
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memfold_proto import api_pb2 as api
from memfold_sync.disk import write_private
from memfold_sync.errors import InvalidInput, NotFound, Refused

# In the daemon's certificate, so that it holds at whatever address the daemon is reached.
SERVER_NAME = "memfold"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
# Wide on both sides: machines' clocks differ, and revoking does not depend on expiry.
_VALID_BEFORE, _VALID_FOR = timedelta(days=2 * 365), timedelta(days=30 * 365)


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        file = folder / "grants.json"
        # By the fingerprint of each certificate.
        self._grants: dict[str, str] = json.loads(file.read_bytes()) if file.exists() else {}

    def names(self) -> list[str]:
        return sorted(self._grants.values())

    def caller(self, certificate: bytes) -> str:
        """Empty unless this very certificate is granted."""
        return self._grants.get(_fingerprint(certificate), "")

    def grant(self, name: str) -> api.Credential:
        if not _NAME.fullmatch(name):
            raise InvalidInput(f"{name!r} cannot name a credential. Use up to 64 letters, digits, '.', '_' and '-'.")
        with self._lock:
            if name in self._grants.values():
                raise Refused(f"{name} has a credential already. Revoke it first, or choose another name.")
            key, certificate = _issue(name, "client", self._own("authority"))
            self._save(self._grants | {_fingerprint(certificate): name})
        return api.Credential(
            name=name, authority=self.root().decode(), certificate=certificate.decode(), key=key.decode()
        )

    def revoke(self, name: str) -> None:
        with self._lock:
            if name not in self._grants.values():
                raise NotFound(f"No credential is named {name!r}. `memfold remote list` shows them.")
            self._save({fingerprint: other for fingerprint, other in self._grants.items() if other != name})

    def root(self) -> bytes:
        return self._own("authority")[1]

    def server(self) -> tuple[bytes, bytes]:
        return self._own("server")

    def _own(self, role: str) -> tuple[bytes, bytes]:
        """(key, certificate), made on first use."""
        with self._lock:
            file = self._folder / f"{role}.pem"
            if not file.exists():
                issued = (
                    _issue(SERVER_NAME, role, self._own("authority"))
                    if role == "server"
                    else _issue("memfold authority", role, None)
                )
                self._write(file, b"".join(issued))
            key, start, rest = file.read_bytes().partition(b"-----BEGIN CERTIFICATE-----")
            return key, start + rest

    def _save(self, grants: dict[str, str]) -> None:
        self._write(self._folder / "grants.json", json.dumps(grants).encode())
        self._grants = grants

    def _write(self, file: Path, content: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_private(file, content)


def _fingerprint(certificate: bytes) -> str:
    return hashlib.sha256(b"".join(certificate.split())).hexdigest()


def _issue(name: str, role: str, signer: tuple[bytes, bytes] | None) -> tuple[bytes, bytes]:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer = x509.load_pem_x509_certificate(signer[1]).subject if signer else subject
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _VALID_BEFORE, now + _VALID_FOR
    ).add_extension(x509.BasicConstraints(ca=not signer, path_length=None), critical=True)
    if signer:
        # Each for one purpose, so that a client cannot pose as the daemon to another client.
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if role == "server" else ExtendedKeyUsageOID.CLIENT_AUTH
        builder = builder.add_extension(x509.ExtendedKeyUsage([purpose]), critical=True)
    if role == "server":
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    signing_key = serialization.load_pem_private_key(signer[0], None) if signer else key
    assert isinstance(signing_key, ec.EllipticCurvePrivateKey)
    pem = serialization.Encoding.PEM
    return (
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        builder.sign(signing_key, hashes.SHA256()).public_bytes(pem),
    )
