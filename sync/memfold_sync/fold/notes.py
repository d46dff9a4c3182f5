"""Merging and comparing Markdown whose frontmatter a program keeps rewriting.

Claude Code stamps `modified` and serializes the frontmatter anew on every write. Neither is a change of meaning.
"""

from memfold_sync import markdown, names
from memfold_sync.fold import lines

_STAMPS = ("modified", "node_type", "originsessionid", "invalidated_at", "superseded_by")


def same(path: str, a: bytes, b: bytes) -> bool:
    if lines.same(a, b):
        return True
    if not names.is_markdown(path):
        return False
    first, second = _split(path, a), _split(path, b)
    return first[2] == second[2] and first[1].strip().splitlines() == second[1].strip().splitlines()


def merge(path: str, base: bytes, first: bytes, second: bytes) -> bytes | None:
    """Three-way. Where both changed the frontmatter, it and the body are each merged alone."""
    (old_head, old_body, old), (head_a, body_a, a), (head_b, body_b, b) = (
        _split(path, content) for content in (base, first, second)
    )
    if old_head in (head_a, head_b) or head_a == head_b or not (head_a and head_b):
        return lines.merge(base, first, second)
    # Merging two stamps by line could keep both, and a key twice is no longer YAML.
    head = head_b if a in (old, b) else head_a if b == old else lines.merge(old_head, head_a, head_b)
    body = lines.merge(old_body, body_a, body_b) if head is not None else None
    return None if head is None or body is None else head + body


def _split(path: str, content: bytes) -> tuple[bytes, bytes, frozenset[tuple[str, str]]]:
    """(frontmatter, body, what the frontmatter says)."""
    head, values = markdown.frontmatter(content) if names.is_markdown(path) else (b"", {})
    comments = [("#", line) for line in markdown.decode(head).splitlines() if line.lstrip().startswith("#")]
    meaning = frozenset(item for item in [*values.items(), *comments] if item[0] not in _STAMPS)
    return head, content[len(head) :], meaning
