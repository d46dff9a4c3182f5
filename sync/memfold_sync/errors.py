"""Refusals and reports. Each message says what happened, to what, and what to do next."""

from dataclasses import dataclass


class MemfoldError(Exception):
    """A failure that the user can act on."""


class InvalidInput(MemfoldError):
    """The request can never be right."""


class NotFound(MemfoldError):
    """The request names something that does not exist."""


class Refused(MemfoldError):
    """The request is right in itself, but not in the present state."""


@dataclass(frozen=True, order=True)
class Problem:
    """Something that needs attention while work goes on."""

    kind: str
    message: str
    path: str = ""
