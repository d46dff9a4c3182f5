"""The files that make systemd or launchd keep the daemon running."""

import os
import plistlib
import sys
from pathlib import Path

from memfold_client.home import Home

LABEL = "memfold.daemon"

_UNIT = """\
[Unit]
Description=memfold, which keeps coding agents' memory in step
StartLimitIntervalSec=300
StartLimitBurst=10

[Service]
# Ready only once the sync area is read and the boot pass is done.
Type=notify
ExecStart={command}
{environment}TimeoutStartSec=600
WatchdogSec=180
Restart=on-failure
RestartSec=5
# Status 2 is a mistake in config.toml, which a restart does not mend.
RestartPreventExitStatus=2
# The daemon's children have to outlive the signal, to finish saving the index.
KillMode=mixed

# There is no ProtectHome, ProtectSystem or PrivateTmp: the daemon works in checkouts wherever they are,
# and in a user unit those need user namespaces, which some distributions forbid.
UMask=0077
NoNewPrivileges=yes
LockPersonality=yes
KeyringMode=private
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=default.target
"""
# Whatever says where the daemon's files and models are. A service does not get the shell's environment.
_CARRIED = ("MEMFOLD_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "HF_HOME")


def unit(command: str, environment: dict[str, str]) -> str:
    lines = "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in environment.items())
    return _UNIT.format(command=command, environment=lines)


def install(home: Home, platform: str = sys.platform) -> tuple[Path, str]:
    """Writes the file. Returns its path, and the command that starts the service."""
    command = [sys.executable, "-P", "-m", "memfold_client", "daemon", "run"]
    environment = {
        name: os.path.abspath(os.path.expanduser(os.environ[name])) for name in _CARRIED if os.environ.get(name)
    }
    if platform == "darwin":
        home.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"
        agent = {
            "Label": LABEL,
            "ProgramArguments": command,
            "EnvironmentVariables": environment | {"PATH": os.environ.get("PATH", os.defpath)},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "StandardErrorPath": str(home.log),
            "Umask": 0o077,
        }
        content, start = (
            plistlib.dumps(agent),
            f"launchctl bootstrap gui/{os.getuid()} ~/Library/LaunchAgents/{path.name}",
        )
    else:
        path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user/memfold.service"
        content = unit(" ".join(map(_quoted, command)), environment).encode()
        start = "systemctl --user daemon-reload && systemctl --user enable --now memfold"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path, start


def _quoted(text: str) -> str:
    """As systemd.syntax(7) has it, with `%` kept from being read as a specifier."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
