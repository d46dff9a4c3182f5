"""Finds the links that a plan would leave pointing at an absorbed fact. Nothing rewrites them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from memfold_daemon.consolidation.members import Cluster
from memfold_sync import markdown, names
from memfold_sync.view import View

_LINK = re.compile(r"\[\[([^\]|#\n]+)[^\]\n]*\]\]|\]\(<?([^)>#\n]+)[^)\n]*\)")
_MAX_LISTED = 20


def note_dangling(view: View, store: str, clusters: Sequence[Cluster]) -> None:
    targets = {
        _name(name): (cluster, member)
        for cluster in clusters
        for member in cluster.absorbed
        for name in (member.file.path, member.note.fields.get("name", ""))
        if name
    }
    if not targets:
        return
    absorbed = {member.file.path for _, member in targets.values()}
    files = [file for file in view.facts(store) if file.path not in absorbed]
    found = defaultdict(list)
    for file, content in zip(files, view.contents([file.digest for file in files]), strict=True):
        for link in _LINK.finditer(markdown.decode(content)) if b"]" in content else ():
            if "://" not in link[0] and (name := _name(unquote(link[1] or link[2]))) in targets:
                found[name].append(file.path)
    for name, paths in found.items():
        cluster, member = targets[name]
        survivor = cluster.survivor.file.path if cluster.survivor else ""
        cluster.dangling_links += [
            f"{path} links to {member.file.path}; point it at {survivor}"
            for path in list(dict.fromkeys(paths))[:_MAX_LISTED]
        ]


def _name(target: str) -> str:
    """Agents write `feedback-pnpm` for feedback_pnpm.md as often as not."""
    return re.sub(r"[-_ ]+", "-", names.folded(posixpath.basename(target.strip()))).removesuffix(".md")
