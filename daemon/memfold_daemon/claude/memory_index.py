"""What Claude Code does not learn from MEMORY.md: the lines past its load limit, and the topics that it omits."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import unquote

from memfold_sync import markdown, names
from memfold_sync.fold.files import File
from memfold_sync.view import View

NAME = "MEMORY.md"
MAX_LINES, MAX_BYTES = 200, 25_000

# Claude Code strips these before it counts.
_BLOCK_COMMENT = re.compile(r"^ {0,3}<!--(?:(?!-->|<!--).)*-->[ \t]*(?:\n|\Z)", re.M | re.S)
_WORD = re.compile(r"""[^\s()\[\]<>`|#/\\"',;:*]+""")
_WIKILINK = re.compile(r"\[\[([^\[\]|#]+)")
_REMEMBERED = re.compile(r"\d{8}-\d{9}-[0-9a-f]+\.md")


@dataclass(frozen=True)
class Index:
    loaded: list[str]
    cut_off: list[str]
    # Newest first.
    unlisted: list[File]

    @property
    def unlisted_topics(self) -> list[File]:
        """Without the facts from `memfold remember`, which nobody is expected to list."""
        return [file for file in self.unlisted if not _REMEMBERED.fullmatch(posixpath.basename(file.path))]


def read(view: View, store: str) -> Index:
    index = view.file(store, names.KNOWLEDGE + NAME)
    text = _BLOCK_COMMENT.sub("", markdown.parse(view.content(index.digest)).text) if index else ""
    lines = text.split("\n") if text else []
    fitting = min(MAX_LINES, f"{text}\n".encode()[: MAX_BYTES + 1].count(b"\n"))

    plain = names.folded(unquote(text))
    words = {word.rstrip(".") for word in _WORD.findall(plain)}
    words |= {f"{posixpath.basename(target.strip())}.md" for target in _WIKILINK.findall(plain)}

    def is_listed(file: File) -> bool:
        name = names.folded(posixpath.basename(file.path))
        return file == index or name in words or (not _WORD.fullmatch(name) and name in plain)

    unlisted = [file for file in view.facts(store) if not is_listed(file)]
    return Index(lines[:fitting], lines[fitting:], sorted(unlisted, key=lambda file: -file.updated_ms))
