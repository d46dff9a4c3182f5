"""The review page with 200 stores and 10,000 facts."""

import random

import pytest

# For each step: the script that sets it off, and what shows once it is done.
STEPS = [
    ("", ".stores tbody tr"),
    ("location.hash = `#/stores/${store}`", ".facts a"),
    ("document.querySelector('.facts a').click()", ".prose"),
    (
        "Object.assign(document.querySelector('input'), {value: 'w7'}).dispatchEvent(new Event('input'))",
        ".panes [role=status]",
    ),
    ("location.hash = '#/activity'", ".log li"),
    ("location.hash = '#/duplicates'", ".empty"),
    ("document.querySelector('.primary').click()", ".outcome p:not(.quiet)"),
    ("location.hash = `#/consolidate/${store}`", "select"),
    ("document.querySelector('.primary').click()", ".cluster"),
]


def invented(count, seed):
    chance = random.Random(seed)
    return {f"f{n}": " ".join([f"w{n % 500}", *(chance.randbytes(3).hex() for _ in range(9))]) for n in range(count)}


def populate(site, stores, facts):
    """One large store, of which a tenth are copies, and small ones that are alike in pairs."""
    texts = invented(facts * 9 // 10, seed=-1)
    largest = site.new_store("monorepo", texts | {f"copy{n}": texts[f"f{n}"] for n in range(facts // 10)})
    for number in range(stores - 1):
        site.new_store(f"service-{number // 2}", invented(5, seed=number // 2 + 2))
    site.api.sync()
    return largest


@pytest.mark.slow
def test_no_view_grows_with_the_number_of_stores_or_facts(site, visit):
    largest = populate(site, 200, 10_000)
    page = visit("stores")
    for script, shown in STEPS:
        page.evaluate(f"store => {{ {script} }}", largest)
        page.wait_for_selector(shown)
        assert page.locator("main *").count() < 2000, script
