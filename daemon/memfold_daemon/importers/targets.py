"""Decides which store each of a source's projects goes to. Two projects never share one unasked."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from memfold_daemon import checkouts, lookup
from memfold_daemon.identity import identity_of, new_identity
from memfold_daemon.importers.source import Item, Scope, Source
from memfold_daemon.machine import Machine
from memfold_proto import api_pb2 as api
from memfold_sync import names
from memfold_sync.errors import InvalidInput, MemfoldError, NotFound

MAX_PROJECTS = 500
_MAX_NAMED = 20


@dataclass(frozen=True)
class Target:
    scope: str
    items: Iterable[Item]
    # The identity to write to. In a dry run it is empty for a checkout that has none yet.
    home: str
    # For the store, if it has to be made.
    label: str = ""


def choose(machine: Machine, request: api.ImportRequest, source: Source) -> list[Target]:
    """Projects come before `global`. Unless it is a dry run, checkouts get their stores here."""
    scopes = sorted(source.projects, key=lambda scope: (scope.identity == names.GLOBAL, scope))
    if request.scope:
        scopes = _picked(scopes, request.scope)
    if len(scopes) > MAX_PROJECTS:
        raise InvalidInput(
            f"{request.path} holds {len(scopes):,} projects, and the limit is {MAX_PROJECTS}. Pick one with --scope."
        )
    named = _named(machine, request)
    if not named or not scopes:
        return [_own(machine, request, source, scope) for scope in scopes]

    first, *others = scopes
    if any(scope.identity != names.GLOBAL for scope in others):
        raise InvalidInput(
            f"{request.path} holds several projects, which one store would mix: {_listed(scopes)}. "
            "Pick one with --scope, or leave out --store and --label to give each a store of its own."
        )
    if others and named[0] != names.GLOBAL:
        source.warnings.append(f"The scope global goes to the store global. --scope {first.name} leaves it out.")
    return [Target(first.name, source.projects[first], *named), *(_own(machine, request, source, s) for s in others)]


def _named(machine: Machine, request: api.ImportRequest) -> tuple[str, str] | None:
    """(identity, label) of the store that the user asked for. A directory is only the default."""
    if request.HasField("label"):
        return new_identity(), lookup.checked_label(request.label)
    if request.store.WhichOneof("by") == "directory":
        return None
    return machine.home_to_write(request.store), ""


def _picked(scopes: list[Scope], wanted: str) -> list[Scope]:
    folded = names.folded(wanted.strip()).rstrip("/")
    found = [scope for scope in scopes if scope.name == wanted] or [
        scope for scope in scopes if scope.name and folded in (names.folded(scope.name), names.folded(scope.label))
    ]
    if len(found) > 1:
        raise InvalidInput(f"{wanted!r} fits several scopes: {_listed(found)}. Give one in full.")
    if not any(scope.name for scope in scopes):
        raise NotFound("The source has no scopes. Leave out --scope.")
    if not found:
        raise NotFound(f"The source has no scope {wanted!r}. It has: {_listed(scopes)}.")
    return found


def _listed(scopes: list[Scope]) -> str:
    listed = ", ".join(
        f"{scope.name} ({scope.label})" if scope.label not in scope.name else scope.name or "(rows without a scope)"
        for scope in scopes[:_MAX_NAMED]
    )
    return listed + (f" and {len(scopes) - _MAX_NAMED:,} more" if len(scopes) > _MAX_NAMED else "")


def _own(machine: Machine, request: api.ImportRequest, source: Source, scope: Scope) -> Target:
    items = source.projects[scope]
    if not scope.name:
        return Target("", items, *_of_directory(machine, request.store.directory, request.dry_run))
    if os.path.isabs(scope.directory) and os.path.isdir(scope.directory):
        try:
            return Target(scope.name, items, *_of_directory(machine, scope.directory, request.dry_run))
        except MemfoldError as error:
            source.warnings.append(f"{scope.name} gets a store apart from its checkout's: {error}")
    return Target(scope.name, items, scope.identity, _label(scope))


def _of_directory(machine: Machine, directory: str, dry_run: bool) -> tuple[str, str]:
    if not dry_run:
        return machine.identities.provide(directory), ""
    # Not `Identities.find`, which adopts, and that is a change.
    checkout, view, name = checkouts.probe(directory), machine.replica.view, machine.replica.log.machine
    token = checkout.token(name)
    identity, recorded = identity_of(checkout, name, token), view.stores.checkouts.get((name, token))
    if recorded and not (recorded.remote or recorded.pinned or view.shows(view.stores.holder(identity))):
        is_copy = recorded.path != checkout.path and checkouts.find_again(recorded.path, name, token)
        identity = identity if is_copy else recorded.identity
    return identity, os.path.basename(checkout.remote or checkout.path)


def _label(scope: Scope) -> str:
    """A source may call a project anything, and that must not keep its facts out."""
    label = "".join(filter(str.isprintable, " ".join(scope.label.split())))[: lookup.MAX_LABEL].strip()
    return f"{label} (imported)" if label.lower() == names.GLOBAL or names.is_store(label) else label
