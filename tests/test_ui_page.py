"""The review page in Chromium: stores, duplicates and activity."""

import threading

from playwright.sync_api import expect

from page_rig import press
from rig import checkout, deliver, eventually

MARKUP = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>"


def test_a_scan_is_swapped_merged_and_undone(site, visit):
    source, target = site.twins()
    page = visit("duplicates")
    press(page, "Find duplicates")
    card = page.get_by_role("article")
    expect(card).to_contain_text("Medium confidence")
    expect(card).to_contain_text("Judged by their facts")
    expect(card).to_contain_text("Brings 6 files")
    expect(card).to_contain_text("5 are there already")
    expect(page.get_by_text("No chat model is set")).to_be_visible()

    press(card, "Swap direction")
    expect(card).to_contain_text("Brings 7 files")
    press(card, "Merge")
    expect(page.get_by_text("No duplicates found")).to_be_visible()
    assert site.projects() == {source}

    press(page, "Undo")
    expect(card).to_be_visible()
    assert site.projects() == {source, target}


def test_a_merge_and_its_undo_work_by_keyboard_with_the_focus_in_view(site, visit):
    site.twins()
    page = visit("stores")
    expect(page.get_by_role("table")).to_be_visible()

    def activate(name):
        for _ in range(30):
            if page.evaluate("document.activeElement.textContent") == name:
                expect(page.locator(":focus")).to_have_css("outline-style", "solid")
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {name}")

    activate("Duplicates")
    expect(page.get_by_role("heading", name="Duplicates")).to_be_visible()
    activate("Find duplicates")
    expect(page.get_by_role("article")).to_be_visible()
    activate("Swap direction")
    expect(page.locator(":focus")).to_have_text("Swap direction")
    activate("Merge")
    expect(page.locator(":focus")).to_have_text("Undo")
    assert len(site.projects()) == 1
    activate("Undo")
    expect(page.get_by_role("article")).to_be_visible()


def test_facts_labels_and_reasons_are_never_markup_and_load_no_image(site, visit, chat):
    site.configure(chat.settings())
    chat.answer = lambda data: {"same_project": True, "confidence": "high", "reason": MARKUP}
    text = f"Some **bold** text. {MARKUP} ![chart]({chat.url}/chart.png) [go](javascript:window.ran=true)"
    store = site.new_store(MARKUP, {"<img src=x>": text})
    site.new_store("other", {"a": "Something else."})

    def assert_inert():
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("body script, main img, #notices img, a[href^=javascript]")).to_have_count(0)
        assert page.evaluate("window.ran") is None

    page = visit("stores")
    assert_inert()
    visit(f"stores/{store}/{site.api.facts(store).facts[0].id}")
    expect(page.locator(".prose strong")).to_have_text("bold")
    expect(page.locator(".prose")).to_contain_text(f"{MARKUP} Image not loaded: chart")
    assert_inert()
    press(visit("duplicates"), "Find duplicates")
    expect(page.locator(".reason")).to_have_text(MARKUP)
    press(page, "Merge")
    expect(page.locator("#notices")).to_contain_text(MARKUP)
    visit("activity")
    expect(page.locator(".lineage")).to_contain_text(MARKUP)
    assert_inert()
    # A model is paid for, so the merge did not set off another scan.
    assert len(chat.requests) == 1


def test_a_scan_shows_its_progress_and_cancel_stops_the_calls_to_the_model(site, visit, chat):
    site.configure(chat.settings("concurrency = 1"))
    for number in range(8):
        site.new_store(f"p{number}", {"a": f"Fact {number}."})
    hurry = threading.Event()
    chat.answer = lambda data: hurry.wait(0.3) or {"same_project": False, "confidence": "low", "reason": "No."}
    page = visit("duplicates")
    press(page, "Find duplicates")
    expect(page.locator(".working")).to_contain_text("of 28")
    press(page, "Cancel")
    expect(page.get_by_role("progressbar")).to_have_count(0)

    def quiet_for_a_second():
        before = len(chat.requests)
        return not hurry.wait(1) and len(chat.requests) == before

    eventually(quiet_for_a_second)
    assert len(chat.requests) < 28


def test_a_store_is_found_paged_searched_and_read_with_its_history(site, visit, tmp_path):
    written = site.api.remember("Deploy on Mondays.", checkout(tmp_path / "shop", "https://example.org/acme/shop"))
    for number in range(55):
        site.api.remember(f"Filler number {number}.", written.store)
    site.api.forget(site.api.remember("An outdated zebra.", written.store).id)
    site.new_store("other", {"a": "Deploy elsewhere."})
    page = visit("stores")
    page.get_by_role("searchbox").fill("acme")
    machine = site.api.status().machine
    expect(page.locator("tbody tr > *")).to_have_text(["shop", "example.org/acme/shop", machine, "56", "57", ""])

    page.get_by_role("link", name="shop").click()
    facts = page.locator(".facts a")
    expect(facts).to_have_count(50)
    press(page, "Next")
    expect(facts).to_have_count(6)
    page.keyboard.press("/")
    page.keyboard.type("zebra")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    page.get_by_label("Show invalidated").check()
    expect(facts).to_contain_text(["Invalidated"])
    page.get_by_role("searchbox").fill("deploy")
    expect(facts).to_contain_text(["Deploy on Mondays."])
    expect(facts).to_have_count(1)

    facts.click()
    expect(page.locator(".prose")).to_have_text("Deploy on Mondays.")
    file = site.stores_dir / written.store / written.path
    file.write_text(file.read_text().replace("Mondays", "Fridays"))
    expect(page.locator(".prose")).to_have_text("Deploy on Fridays.")
    page.locator(".history summary").first.click()
    expect(page.locator(".history mark")).to_have_text(["Mondays", "Fridays"])
    page.keyboard.press("Escape")
    expect(facts).to_be_focused()


def test_activity_follows_another_machine_and_undoes_its_merge(site, visit, b):
    site.api.init(site.area)
    page = visit("activity")
    expect(page.get_by_text("No store has been merged yet")).to_be_visible()
    first, second, third = (b.new_store(label) for label in ("first", "second", "third"))
    b.merge(first, second)
    b.merge(second, third)
    deliver(b, site)

    other = page.locator(".machines li").filter(has_not_text="This machine")
    expect(other).to_contain_text(b.machine.status().machine)
    expect(other).to_contain_text("Last heard from just now")
    expect(page.locator(".survivor")).to_contain_text("third")
    expect(page.locator(".survivor + ul > li > .node")).to_contain_text("second")
    expect(page.locator(".survivor + ul ul .node")).to_contain_text("first")

    entry = page.locator(".log li").filter(has_text="Merged second")
    press(entry, "Undo")
    expect(entry).to_contain_text("Undone")
    expect(page.locator(".survivor")).to_contain_text("second")
    assert site.projects() == {second, third}
    expect(visit(f"stores/{first}").locator("main")).to_contain_text("Its facts are now in second")


def test_the_page_says_when_the_daemon_or_its_server_is_away_and_recovers(site, visit):
    page = visit("stores")
    expect(page.get_by_text("No project stores yet")).to_be_visible()
    site.kill()
    expect(page.get_by_role("alert")).to_contain_text("The daemon is not answering")
    site.run("remember", "Back again.")
    expect(page.get_by_text("1 live fact in")).to_be_visible()
    expect(page.locator("#outage")).to_be_empty()
    site.interrupt()
    expect(page.get_by_role("alert")).to_contain_text("The page has lost its server")


def test_no_view_scrolls_sideways_on_a_phone(site, visit):
    source, _ = site.twins()
    store = site.new_store("x" * 200, {"y" * 200: "z" * 500 + "\n\n    " + "code " * 100})
    site.api.merge(site.new_store("old", {"z": "Old."}), store)
    page = visit("duplicates")
    page.set_viewport_size({"width": 340, "height": 700})
    press(page, "Find duplicates")
    fact = site.api.facts(store).facts[0].id
    views = {"duplicates": ".evidence", "stores": ".stores", f"stores/{source}": ".facts"}
    views |= {f"stores/{store}/{fact}": ".prose", "consolidate": "select", "activity": ".lineage"}
    for view, content in views.items():
        expect(visit(view).locator(content)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, view
