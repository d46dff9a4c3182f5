"""Times the review page's views, small and large. `-s` shows the table that docs/review-page.md has."""

import random
import statistics
import time
from collections import defaultdict

import pytest

from test_ui_rig import Site

pytest_plugins = ["test_ui_rig"]

ROUNDS = 7
# What is timed, the script that sets it off, and what shows once it is done.
STEPS = [
    ("Load the page and list the stores", None, ".stores tbody tr"),
    ("Open the largest store", "location.hash = `#/stores/${store}`", ".facts a"),
    ("Open a fact", "document.querySelector('.facts a').click()", ".prose"),
    (
        "Search it, with the 200 ms wait for typing to end",
        "Object.assign(document.querySelector('input'), {value: 'w7'}).dispatchEvent(new Event('input'))",
        ".panes [role=status]",
    ),
    ("Open Activity", "location.hash = '#/activity'", ".log li"),
    ("", "location.hash = '#/duplicates'", ".empty"),
    ("Find duplicates", "document.querySelector('.primary').click()", ".outcome p:not(.quiet)"),
    ("", "location.hash = `#/consolidate/${store}`", "select"),
    ("Preview its consolidation", "document.querySelector('.primary').click()", ".cluster"),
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
def test_views_stay_small_and_quick_with_200_stores_and_10000_facts(chromium, tmp_path):
    sites = Site(tmp_path / "small"), Site(tmp_path / "large")
    times = defaultdict(lambda: ([], []))
    try:
        stores = populate(sites[0].serve(), 5, 20), populate(sites[1].serve(), 200, 10_000)
        for size in [0, 1] * ROUNDS:
            page = chromium.new_page()
            for name, script, shown in STEPS:
                started = time.perf_counter()
                if script:
                    page.evaluate(f"store => {{ {script} }}", stores[size])
                else:
                    page.goto(sites[size].url)
                page.wait_for_function("shown => !!document.querySelector(shown)", arg=shown, polling=5)
                times[name][size].append(time.perf_counter() - started)
                assert page.locator("main *").count() < 2000, name
            page.close()
    finally:
        for site in sites:
            site.stop()
    medians = {name: [statistics.median(found) for found in both] for name, both in times.items() if name}
    for name, (small, large) in medians.items():
        print(f"| {name} | {small * 1000:,.0f} ms | {large * 1000:,.0f} ms |")
    for name, script, _ in STEPS:
        # A scan and a plan read everything. The other views read one page, whatever the size.
        if name and ".primary" not in (script or ""):
            assert medians[name][1] < 3 * medians[name][0], name
