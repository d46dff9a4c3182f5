"""How users name stores, and how stores are named to users."""

from collections import Counter

from memfold_sync import names
from memfold_sync.errors import InvalidInput, NotFound, Refused
from memfold_sync.view import View

MAX_LABEL = 200


def checked_label(text: str) -> str:
    label = " ".join(text.split())
    if not label or len(label) > MAX_LABEL or not label.isprintable():
        raise InvalidInput(f"A label is 1 to {MAX_LABEL} printable characters.")
    if label.lower() == names.GLOBAL or names.is_store(label):
        raise InvalidInput(f"{label!r} is a store's name, and cannot be a label.")
    return label


def describe(view: View, identity: str) -> str:
    """For messages: the label, and enough of the name to tell two stores with one label apart."""
    label = view.stores.label(identity)
    return f"{label} ({names.short(identity)})" if label and identity != names.GLOBAL else identity


def handles(view: View, stores: list[str]) -> dict[str, str]:
    """For each of all the stores, the most readable text that names it alone."""
    labels = {store: view.stores.label(store) for store in stores}
    label_counts = Counter(map(names.folded, labels.values()))
    short_counts = Counter(map(names.short, stores))
    return {
        store: label
        if label and label_counts[names.folded(label)] == 1
        else names.short(store)
        if short_counts[names.short(store)] == 1
        else store
        for store, label in labels.items()
    }


def find_store(view: View, text: str) -> str:
    """By name, then label, then a unique prefix of either. A retired store is refused, naming its survivor."""
    if names.is_store(text) and view.shows(text):
        return text
    wanted = names.folded(text.strip())
    if not wanted:
        raise InvalidInput("The store's name is empty. `memfold stores` lists the stores.")
    shown = view.shown_stores()
    retired = sorted(filter(view.stores.is_retired, view.stores.known))
    own_names = {s: (s.lower(), s.lower().removeprefix(names.PROJECT)) for s in (*shown, *retired)}
    labels = {s: names.folded(view.stores.label(s)) for s in own_names}
    for matches in (
        lambda store: wanted in own_names[store],
        lambda store: wanted == labels[store],
        lambda store: any(name.startswith(wanted) for name in own_names[store]) and len(wanted) >= 4,
        lambda store: any(name.startswith(wanted) for name in (*own_names[store], labels[store])),
    ):
        found = list(filter(matches, shown)) or list(filter(matches, retired))
        if len(found) > 1 and found[0] in shown:
            options = ", ".join(describe(view, store) for store in found[:10])
            raise InvalidInput(f"{text!r} fits {len(found)} stores: {options}. Name one by the id in brackets.")
        if found and found[0] in shown:
            return found[0]
        if found:
            survivor = view.stores.holder(found[0])
            label = view.stores.label(survivor)
            raise Refused(
                f"{describe(view, found[0])} was merged into {survivor}{f' ({label})' if label else ''}. "
                "Use that store."
            )
    raise NotFound(f"No store is named {text!r}. `memfold stores` lists them.")
