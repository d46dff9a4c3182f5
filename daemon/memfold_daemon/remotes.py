"""Turns the many spellings of one git remote into one text, `host[:port]/path`, without credentials.

Two repositories must never come out the same. One that comes out in two ways only costs a merge proposal.
"""

import ipaddress
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Address:
    host: str
    port: int | None
    user: str


# What the user's ssh configuration makes of an address.
SshLookup = Callable[[Address], Address]

_PORTS = {"http": 80, "https": 443, "git": 9418, "ssh": 22, "git+ssh": 22, "ssh+git": 22}
_SCP = re.compile(r"(?:([^@/:]+)@)?(\[[^\]/]+\]|[^@/:\[\]]{2,}):(?!:)(.+)")
_HOST = re.compile(r"\w[\w.-]*|[0-9a-f:.]+")
_OTHER_NAMES = {
    "ssh.github.com": "github.com",
    "www.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "www.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
    "ssh.dev.azure.com": "dev.azure.com",
    "vs-ssh.visualstudio.com": "dev.azure.com",
}
# On these, letter case, the port and the user never tell two repositories apart.
_FORGES = {"github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "dev.azure.com"}
# Accounts that serve everyone's repositories, so that a relative path is not in somebody's home folder.
_SERVICE_USERS = {"git", "gitlab", "gitea", "forgejo", "gogs"}


def normalize(remote: str, ssh: SshLookup = lambda address: address) -> str:
    """Empty if the remote is malformed, or names different repositories on different machines."""
    parsed = _parse(remote.strip())
    if not parsed:
        return ""
    address, path, over_ssh = parsed
    if over_ssh and _OTHER_NAMES.get(address.host, address.host) not in _FORGES:
        address = ssh(address)
    host = _OTHER_NAMES.get(address.host, address.host)
    # An "@" in the path is the tail of a password with a slash or colon in it.
    if _is_local(host) or "@" in path:
        return ""
    path = unquote(path)
    if not (path + address.user).isprintable():
        return ""
    if host.endswith(".visualstudio.com"):
        organization = host.partition(".")[0]
        host, path = "dev.azure.com", organization + re.sub(r"(?i)^/DefaultCollection/", "/", path)
    if host in _FORGES:
        path = path.lower()
    else:
        path = _in_home(path, address.user) if over_ssh else path
        host = f"[{host}]" if ":" in host else host
        host = f"{host}:{address.port}" if address.port else host
    path = posixpath.normpath("/" + path.lstrip("/")).removesuffix(".git").strip("/")
    if host == "dev.azure.com":
        path = _azure(path)
    return f"{host}/{path}" if path else ""


def _parse(remote: str) -> tuple[Address, str, bool] | None:
    """(address, path, whether it is reached over ssh)."""
    if "://" in remote:
        try:
            url = urlsplit(remote)
            default = _PORTS[url.scheme]
            address = Address(url.hostname or "", None if url.port == default else url.port, url.username or "")
        except (KeyError, ValueError):
            return None
        path, over_ssh = url.path, default == 22
    elif match := _SCP.fullmatch(remote):
        address, path, over_ssh = Address(match[2].strip("[]").lower(), None, match[1] or ""), match[3], True
    else:
        return None
    address = replace(address, host=address.host.rstrip("."))
    return (address, path, over_ssh) if _HOST.fullmatch(address.host) else None


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "localhost" in (host.partition(".")[0], host.rpartition(".")[2])
    return address.is_loopback or address.is_unspecified


def _in_home(path: str, user: str) -> str:
    """Over ssh, a relative path is in the home folder of whoever logs in."""
    path = path[1:] if path.startswith("/~") else path
    if path.startswith(("/", "~")) and not path.startswith("~/"):
        return path
    path = path.removeprefix("~/")
    return path if user in _SERVICE_USERS else f"~{user}/{path}"


def _azure(path: str) -> str:
    match path.split("/"):
        case [organization, "_git", repository]:
            return f"{organization}/{repository}/{repository}"
        case ["v3", organization, project, repository] | [organization, project, "_git" | "_ssh", repository]:
            return f"{organization}/{project}/{repository}"
    return path
