"""The review page in Chromium: clusters, contradictions and edit conflicts."""

from playwright.sync_api import expect

from page_rig import press
from rig import deliver, put


def remember(site, *texts, **fields):
    return [site.api.remember(text, "global", **fields) for text in texts]


def preview(visit):
    page = visit("consolidate/global")
    press(page, "Preview")
    return page


def rule(verdict, **more):
    """A chat model that gives every cluster this verdict."""
    answer = {"verdict": verdict, "members": [1, 2], "survivor": 1, "reason": "So it <b>seems</b>."} | more
    return lambda data: {"answers": [answer | {"index": cluster["index"]} for cluster in data["clusters"]]}


def test_one_cluster_is_accepted_and_undone_while_another_is_left(site, visit):
    remember(site, "We use npm.", "We use pnpm.", key="package manager")
    remember(site, "Deploy from main.", "Deploy from main.")
    before = site.texts("global")
    page = preview(visit)
    outdated, copy = (page.get_by_role("article").filter(has_text=text) for text in ("Out of date", "Says the same"))
    expect(outdated.locator(".row.removed mark")).to_have_text("npm")
    expect(outdated.locator(".row.kept mark")).to_have_text("pnpm")
    assert site.texts("global") == before

    press(copy, "Leave")
    press(outdated, "Accept")
    expect(outdated).to_contain_text("Accepted")
    expect(copy).to_contain_text("Left as it is")
    assert site.texts("global") == ["Deploy from main.", "Deploy from main.", "We use pnpm."]
    expect(page.locator(":focus")).to_have_text("Undo")
    page.keyboard.press("Enter")
    expect(outdated).to_contain_text("Undone")
    assert site.texts("global") == before


def test_accept_all_spares_what_was_left_and_names_what_changed_meanwhile(site, visit):
    written = remember(site, *["Apples.", "Boats.", "Clocks."] * 2)
    page = preview(visit)
    cards = page.get_by_role("article")
    press(cards.filter(has_text="Boats."), "Leave")
    site.api.forget(written[2].id)
    press(page, "Accept all 2")
    expect(cards.filter(has_text="Clocks.")).to_contain_text("changed since the preview")
    expect(page.locator("#notices")).to_contain_text("Accepted 1 cluster. 1 other could not be applied.")
    assert site.texts("global") == ["Apples.", "Boats.", "Boats.", "Clocks."]


def test_the_cost_shows_before_the_model_is_called_and_its_text_before_it_is_written(site, visit, chat):
    site.configure(chat.settings())
    merged = "Deploy only from the main branch, and never by hand."
    chat.answer = rule("merge", text=merged)
    remember(site, "Deploy only from the main branch.", "Deploy only from the main branch, never by hand.", key="k")
    page = preview(visit)
    expect(page.get_by_role("region", name="Cost")).to_contain_text("Model calls1–2")
    assert chat.requests == []
    press(page, "Ask the model")
    card = page.get_by_role("article")
    expect(card.locator(".reason")).to_have_text("So it <b>seems</b>.")
    expect(card.locator(".row.added .text")).to_have_text(merged)
    press(card, "Accept")
    expect(card).to_contain_text("Accepted")
    assert (site.texts("global"), len(chat.requests)) == ([merged], 2)


def test_a_contradiction_is_settled_by_picking_a_side_or_keeping_both(site, visit, chat):
    site.configure(chat.settings())
    chat.answer = rule("contradict")
    remember(site, "The staging port is 8080.", "The staging port is 9090.", key="port")
    remember(site, "Invoices go out weekly.", "Invoices go out monthly.", key="invoices")
    page = preview(visit)
    press(page, "Ask the model")
    cards = page.get_by_role("article")
    press(cards.locator(".side").filter(has_text="8080"), "Keep this one")
    press(cards.filter(has_text="weekly"), "Keep both")
    expect(cards.locator(".outcome")).to_have_text(["Settled."] * 2)
    assert site.texts("global") == ["Invoices go out monthly.", "Invoices go out weekly.", "The staging port is 8080."]
    press(page, "Preview")
    expect(page.get_by_text("Nothing to consolidate")).to_be_visible()


def test_an_edit_conflict_shows_its_difference_and_is_settled_either_way(site, visit, b):
    site.api.init(site.area)
    long = "".join(f"Line {number} of the introduction.\n" for number in range(400))
    store = site.new_store("shop", {"port": long + "The port is 80.", "day": "Ship on Monday."})
    deliver(site, b)
    for name, here, there in (
        ("port", long + "The port is 81.", long + "The port is 82."),
        ("day", "Tuesday.", "Friday."),
    ):
        put(site.stores_dir / store / f"knowledge/{name}.md", here + "\n")
        b.edit(store, f"knowledge/{name}.md", there + "\n")
    site.sync()
    page = visit("consolidate")
    deliver(b, site)

    expect(page.locator("#conflict-count")).to_have_text("2")
    port = page.get_by_role("article").filter(has_text="port.md")
    expect(port.locator(".folded")).to_have_text(["398 lines alike"] * 2)
    press(port.locator(".side").filter(has_text="is 82"), "Keep this one")
    expect(port).to_have_count(0)
    press(page, "Keep both")
    expect(page.locator("#conflict-count")).to_be_hidden()
    assert site.texts(store) == ["Friday.", long + "The port is 82.", "Tuesday."]


def test_a_plan_that_a_restart_lost_is_refused_in_plain_words(site, visit):
    remember(site, "Twice.", "Twice.")
    page = preview(visit)
    expect(page.get_by_role("article")).to_be_visible()
    site.run("daemon", "stop")
    expect(page.locator("#outage")).not_to_be_empty()
    site.run("daemon", "start")
    expect(page.locator("#outage")).to_be_empty()
    press(page, "Accept")
    expect(page.locator("#notices")).to_contain_text("Preview again")
    assert site.texts("global") == ["Twice.", "Twice."]
