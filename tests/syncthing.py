"""Real Syncthings that know only each other, on loopback. Run this inside a network namespace."""

import json
import shutil
import subprocess
import urllib.request
import xml.etree.ElementTree as ET

from rig import eventually

# Its own user, network and process namespaces: nothing can get out, and nothing outlives the command.
ISOLATED = ["unshare", "-rnpf", "--mount-proc", "--kill-child", "sh", "-c", 'ip link set lo up && "$@"', "-"]
API_KEY = "test-key"

_QUIET = {
    "globalAnnounceEnabled": "false",
    "localAnnounceEnabled": "false",
    "relaysEnabled": "false",
    "natEnabled": "false",
    "crashReportingEnabled": "false",
    "startBrowser": "false",
    "stunKeepaliveStartS": "0",
    "autoUpgradeIntervalH": "0",
    "urAccepted": "-1",
    "reconnectionIntervalS": "1",
    "limitBandwidthInLan": "true",
}


def is_available():
    return bool(shutil.which("syncthing") and shutil.which("unshare")) and (
        subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    )


class Syncthing:
    def __init__(self, home, folder, number):
        self.home, self.folder, self.port = home, folder, 22000 + number
        self.url = f"http://127.0.0.1:{8384 + number}"
        (folder / ".stfolder").mkdir(parents=True)
        subprocess.run(
            ["syncthing", "generate", f"--home={home}", "--no-default-folder"], check=True, capture_output=True
        )
        self.config = ET.parse(home / "config.xml").getroot()
        self.id = self.config.find("device").get("id")

    def start(self, everyone):
        config = self.config
        folder = ET.SubElement(
            config, "folder", id="area", path=str(self.folder), fsWatcherEnabled="true", fsWatcherDelayS="10"
        )
        for other in everyone:
            ET.SubElement(folder, "device", id=other.id)
            if other is not self:
                ET.SubElement(
                    ET.SubElement(config, "device", id=other.id), "address"
                ).text = f"tcp://127.0.0.1:{other.port}"
        settings = {f"options/{name}": value for name, value in _QUIET.items()} | {
            "options/listenAddress": f"tcp://127.0.0.1:{self.port}",
            "gui/address": self.url.removeprefix("http://"),
            "gui/apikey": API_KEY,
        }
        for path, value in settings.items():
            config.find(path).text = value
        ET.ElementTree(config).write(self.home / "config.xml")
        with open(self.home / "output.log", "w") as log:
            command = ["syncthing", "serve", f"--home={self.home}", "--no-browser", "--no-restart"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def call(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/rest/{path}", data, {"X-API-Key": API_KEY}, method=method)
        with urllib.request.urlopen(request, timeout=300) as response:
            return json.loads(response.read() or "null")

    def count_connections(self):
        try:
            return sum(peer["connected"] for peer in self.call("GET", "system/connections")["connections"].values())
        except OSError:
            return 0

    def cut(self):
        self.call("POST", "system/pause")
        eventually(lambda: not self.count_connections())

    def mend(self):
        self.call("POST", "system/resume")

    def memfold_settings(self):
        return f'[syncthing]\nurl = "{self.url}"\napi_key = "{API_KEY}"\n'


def network(root, folders):
    everyone = [Syncthing(root / f"syncthing{number}", folder, number) for number, folder in enumerate(folders)]
    for one in everyone:
        one.start(everyone)
    eventually(lambda: all(one.count_connections() == len(everyone) - 1 for one in everyone), seconds=90)
    return everyone
