"""`memfold doctor`: checks and repairs what is derived, and warns of a set-up that can lose facts."""

from collections.abc import Iterator
from pathlib import Path

from memfold_daemon import checkouts, status
from memfold_daemon.machine import Machine
from memfold_proto import api_pb2 as api
from memfold_sync import repair
from memfold_sync.batches import Progress
from memfold_sync.errors import Problem

# What each tool leaves at the top of a folder that it syncs, and the folders that some tools always sync.
_MARKS = {
    ".stfolder": "Syncthing",
    ".dropbox.cache": "Dropbox",
    ".sync_*.db": "Nextcloud or ownCloud",
    ".sync/ID": "Resilio Sync",
}
_SYNCED_FOLDERS = {
    "Dropbox": "Dropbox",
    "Mobile Documents": "iCloud",
    "CloudStorage": "a cloud drive",
    "OneDrive": "OneDrive",
    "Google Drive": "Google Drive",
}


def examine(machine: Machine, progress: Progress) -> api.DoctorResponse:
    machine.carrier.follow_settings()
    checks = repair.verify(machine.replica, progress)
    checks.append(machine.search.verify(progress))
    places = [machine.places.stores, machine.places.state, *map(Path, machine.replica.links)]
    warnings = [
        Problem(
            "synced_twice",
            f"{tool} seems to sync {place}. Sync tools deliver deletions before data and make conflict copies, which "
            "can lose facts. Exclude it there: only the sync area should be synced.",
            str(place),
        )
        for place in places
        for tool in dict.fromkeys(_tools_syncing(place.resolve()))
    ]
    return api.DoctorResponse(
        checks=[api.Check(name=check.name, outcome=check.outcome, detail=check.detail) for check in checks],
        problems=[*status.problem_messages(warnings), *machine.problems()],
    )


def _tools_syncing(place: Path) -> Iterator[str]:
    inside = [child for child in place.glob("*") if child.is_dir()]
    for folder in *inside, place, *place.parents:
        yield from (tool for mark, tool in _MARKS.items() if any(folder.glob(mark)))
        if tool := _SYNCED_FOLDERS.get(folder.name):
            yield tool
    if checkouts.is_tracked(str(place)) or any((folder / ".git").exists() for folder in (*inside, place)):
        yield "git"
