"""Which store a checkout belongs to: resolving, provisioning, adoption and the boot pass.

Adoption is the only merge that nobody asks for, so it needs proof that it is the very same checkout: this
machine's token in the git directory and, after a move, the old path no longer holding it.
"""

import os
from dataclasses import dataclass

from memfold_daemon import checkouts, merging, remotes
from memfold_daemon.checkouts import Checkout
from memfold_proto import changes_pb2 as pb
from memfold_sync import changes, disk, names
from memfold_sync.errors import InvalidInput, MemfoldError, Problem, Refused
from memfold_sync.fold.stores import Root
from memfold_sync.log import derived_id
from memfold_sync.replica import Replica


def identity_from(*evidence: str) -> str:
    return names.PROJECT + derived_id(*evidence)


def new_identity() -> str:
    """Random throughout, unlike a ULID made from the time, so that a short prefix tells stores apart."""
    return identity_from(os.urandom(16).hex())


def identity_of(checkout: Checkout, machine: str, token: str) -> str:
    """Empty for a checkout without a remote that has no token yet."""
    if checkout.pin:
        named = names.PROJECT + checkout.pin.upper().removeprefix(names.PROJECT.upper())
        if checkout.pin == names.GLOBAL:
            return names.GLOBAL
        return named if names.is_store(named) else identity_from("pin", checkout.pin)
    if checkout.remote:
        return identity_from("remote", checkout.remote)
    if checkout.git_dir and not token:
        return ""
    return identity_from("checkout", machine, checkout.path, token)


def _elsewhere(url: str, pin: str) -> Checkout:
    checkout = Checkout("", remote=remotes.normalize(url), pin=pin.strip())
    if not (checkout.remote or checkout.pin):
        raise InvalidInput("That remote is malformed, or is a path on one machine. Name a store with --store.")
    return checkout


@dataclass(frozen=True)
class _Standing:
    """A checkout as it is now, beside how it was last recorded."""

    checkout: Checkout
    token: str
    identity: str
    recorded: Root | None


class Identities:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._view = replica.view
        self._machine = replica.log.machine
        # What the last boot pass could not do.
        self.problems: list[Problem] = []

    def find(self, directory: str) -> str:
        """The store to read for a directory, or "" if there is none. It never creates one."""
        standing = self._standing(checkouts.probe(directory))
        store = self._view.stores.holder(standing.identity)
        adoptable = self._adoption(standing)
        if not self._view.shows(store):
            return self._view.stores.holder(standing.recorded.identity) if adoptable and standing.recorded else ""
        return self._view.stores.holder(self.provide(directory)) if adoptable else store

    def provide(self, directory: str) -> str:
        """The identity that writes from a directory belong to. It provisions and adopts as needed."""
        checkout = checkouts.probe(directory)
        standing = self._standing(checkout)
        if self._is_settled(standing):
            return standing.identity
        if standing.recorded and self._adoption(standing):
            if not self._replica.lock.acquire(timeout=0.2):
                # A write must not wait for a merge. It goes to the old store, and is adopted with it later.
                return standing.recorded.identity
            try:
                self._settle(checkout)
            finally:
                self._replica.lock.release()
        else:
            self._record(checkout, adopt=False)
        return self._standing(checkout).identity

    def find_elsewhere(self, url: str, pin: str) -> str:
        """As `find`, for a checkout that is not on this machine."""
        store = self._view.stores.holder(identity_of(_elsewhere(url, pin), "", ""))
        return store if self._view.shows(store) else ""

    def provide_elsewhere(self, url: str, pin: str) -> str:
        checkout = _elsewhere(url, pin)
        identity = identity_of(checkout, "", "")
        with self._replica.db.lock:
            if not self._view.shows(self._view.stores.holder(identity)):
                # A root without a path: it gives the store a name, and the scan its evidence.
                root = pb.Root(identity=identity, remote=checkout.remote, checkout=names.digest(identity.encode()))
                self._replica.log.write("provision", [changes.presence(identity, True), pb.Operation(root=root)])
        return identity

    def boot_pass(self) -> list[str]:
        """Adopts for each of this machine's recorded checkouts that gained a remote. Returns the changes."""
        adopted, problems = [], []
        checkouts.forget_answers()
        with self._replica.lock:
            for root in list(self._view.stores.checkouts.values()):
                if root.machine != self._machine or not root.checkout:
                    continue
                try:
                    if checkout := checkouts.find_again(root.path, self._machine, root.checkout):
                        adopted += self._heal(checkout, root)
                except (MemfoldError, OSError) as error:
                    problems.append(Problem("boot_pass", f"Cannot check {root.path}: {error}", root.path))
        self.problems = problems
        return adopted

    def _heal(self, checkout: Checkout, root: Root) -> list[str]:
        standing = self._standing(checkout)
        if self._adoption(standing):
            return [self._settle(checkout)]
        # The first commit may have come since, and other machines need it as evidence.
        if standing.identity == root.identity and self._view.shows(self._view.stores.holder(root.identity)):
            self._record(checkout, adopt=False)
        return []

    def _settle(self, checkout: Checkout) -> str:
        """Adopts, with a last look at the old directory first. The caller holds the replica's lock."""
        if recorded := self._standing(checkout).recorded:
            self._replica.reconcile_store(self._view.stores.holder(recorded.identity))
        change = self._record(checkout, adopt=True)
        self._replica.catch_up()
        return change

    def _record(self, checkout: Checkout, adopt: bool) -> str:
        """Writes one change with whatever the checkout lacks: a store, a current root, its adoption."""
        checkout.root_commit()  # It may take git a while, so have the answer ready before taking the lock.
        with self._replica.db.lock:
            standing = self._standing(checkout)
            if self._is_settled(standing):
                return ""
            if checkout.git_dir and not standing.token:
                standing = self._with_token(checkout)
            merge = self._adoption(standing)
            if merge and not adopt:
                return ""  # Recording the root alone would lose the proof that adoption needs.
            operations = [pb.Operation(root=self._root(standing))]
            if not self._view.stores.is_present(self._view.stores.holder(standing.identity)):
                operations.append(changes.presence(standing.identity, True))
            if merge:
                operations.append(merging.operation(self._view, *merge))
            return self._replica.log.write("adopt" if merge else "provision", operations).id

    def _standing(self, checkout: Checkout) -> _Standing:
        token = checkout.token(self._machine)
        recorded = self._view.stores.checkouts.get((self._machine, token or checkout.path))
        if recorded and recorded.path != checkout.path and self._still_holds(recorded, checkout):
            token, recorded = "", None  # A copy: it has to get a token of its own.
        elif checkout.git_dir and not token and recorded and not (recorded.remote or recorded.pinned):
            recorded = None  # What was recorded here was a plain folder, which proves nothing.
        return _Standing(checkout, token, identity_of(checkout, self._machine, token), recorded)

    def _still_holds(self, recorded: Root, checkout: Checkout) -> bool:
        if not os.path.isdir(recorded.path) or os.path.samefile(recorded.path, checkout.path):
            return False
        return checkouts.find_again(recorded.path, self._machine, recorded.checkout) is not None

    def _with_token(self, checkout: Checkout) -> _Standing:
        try:
            checkout.leave_token(self._machine)
        except OSError as error:
            if not (checkout.remote or checkout.pin):
                raise Refused(
                    f"{checkout.path} has no remote, and memfold cannot mark its git directory: "
                    f"{disk.describe(error)}. Make it writable, or name a store with --store."
                ) from None
        return self._standing(checkout)

    def _root(self, standing: _Standing) -> pb.Root:
        checkout, recorded = standing.checkout, standing.recorded
        known = recorded.root_commit if recorded and recorded.identity == standing.identity else ""
        return pb.Root(
            identity=standing.identity,
            path=checkout.path,
            remote=checkout.remote,
            root_commit=known or checkout.root_commit(),
            checkout=standing.token,
            pinned=bool(checkout.pin),
        )

    def _is_settled(self, standing: _Standing) -> bool:
        recorded, checkout = standing.recorded, standing.checkout
        return (
            recorded is not None
            and (recorded.identity, recorded.path, recorded.remote)
            == (standing.identity, checkout.path, checkout.remote)
            and bool(recorded.root_commit or not checkout.root_commit())
            and self._view.shows(self._view.stores.holder(standing.identity))
        )

    def _adoption(self, standing: _Standing) -> tuple[str, str] | None:
        """(source, target) of the merge that this checkout has proof for. All that is less sure is proposed."""
        old, stores = standing.recorded, self._view.stores
        if not old or not old.checkout or old.remote or old.pinned or standing.checkout.pin:
            return None
        holder, target = stores.holder(old.identity), stores.holder(standing.identity)
        if holder == target or not self._view.shows(holder) or stores.were_parted(holder, target):
            return None
        ours = [
            root for identity in stores.held(holder) for root in stores.own_roots(identity) if root.place == old.place
        ]
        if standing.checkout.remote and any(root.remote for root in ours):
            return None  # It has had another remote, so this is a changed one.
        if not any(root.identity == holder and not (root.remote or root.pinned) for root in ours):
            # The checkout was merged away. It follows its holder, and never drags that along.
            is_new = target == standing.identity and stores.held(target) == [target] and not self._view.shows(target)
            return (standing.identity, holder) if is_new else None
        theirs = {root.root_commit for root in stores.roots(target) if root.place != old.place} - {""}
        if theirs and not {old.root_commit, standing.checkout.root_commit()} - {""} <= theirs:
            return None
        return holder, standing.identity
