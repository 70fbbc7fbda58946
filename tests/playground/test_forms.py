"""A form gives the tool what was typed."""

import json

import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize(
    ("proposed", "typed"),
    [("19.90", None), ("99999999999999.99", None), ("5", "19.90"), ("99999999999999.99", "99999999999999.98")],
)
def test_a_decimal_keeps_its_digits(log_in, office, proposed, typed):
    ann = log_in("ann")
    ann.say(f'refund {{"account": "A", "amount": {proposed}}}')
    expect(ann.field("Amount")).to_have_value(proposed)
    if typed:
        ann.field("Amount").fill("1,000")
        ann.button("Approve").click()
        expect(ann.fault_beside("Amount")).to_contain_text("no comma")
        ann.field("Amount").fill(typed)
    ann.press("Approve")
    assert office.paid() == [f"refund A {typed or proposed}"]


def test_only_what_may_be_edited_looks_so(log_in):
    ann = log_in("ann")
    ann.say('refund {"account": "A", "amount": 1}')
    expect(ann.field("Account")).not_to_be_editable()
    expect(ann.field("Amount")).to_be_editable()


@pytest.mark.parametrize("zone", ["+05:30", ""])
def test_a_time_stays_in_its_own_zone(log_in, office, zone):
    ann = log_in("ann", timezone_id="America/New_York")
    ann.say(f'book {{"at": "2027-03-01T09:00:00{zone}"}}')
    expect(ann.field("At")).to_have_value("2027-03-01T09:00")
    ann.field("At").fill("2027-07-01T10:15")
    ann.field("Alarm").fill("07:45")
    ann.press("Approve")
    assert office.paid() == [f"book 2027-07-01T10:15:00{zone} 07:45:00"]


def test_a_list_of_objects(log_in, office):
    ann = log_in("ann")
    ann.say('order {"lines": [{"sku": "AA"}, {"sku": "BB", "count": 2}]}')
    ann.button("Remove Lines 1").click()
    ann.button("Add to Lines").click()
    added = ann.page.get_by_role("group", name="Lines 3")
    ann.button("Approve").click()
    expect(ann.fault_beside("Sku", added)).to_have_text("This is required.")
    ann.field("Sku", added).fill("CC")
    ann.field("Count", added).fill("5")
    ann.press("Approve")
    assert office.paid() == ["order 2xBB 5xCC"]


def test_all_faults_show_at_once_in_plain_words_and_the_first_is_in_view(log_in, office):
    ann = log_in("ann", viewport={"width": 360, "height": 640})
    ann.say("claim {}")
    for label, text in (("Name", "  "), ("Days", "31"), ("Code", "7")):
        ann.field(label).fill(text)
    ann.button("Submit").click()
    faults = ["This is required.", "This must be at most 30.", "This must have the form ^C-"]
    expect(ann.cards.get_by_role("alert")).to_have_text(faults)
    expect(ann.fault_beside("Name")).to_be_in_viewport()

    for label, text in (("Name", "nobody"), ("Days", "30"), ("Code", "C-7")):
        ann.field(label).fill(text)
    ann.press("Submit")
    expect(ann.fault_beside("Name")).to_be_in_viewport()
    ann.field("Name").fill("Ann")
    ann.press("Submit")
    assert office.paid() == ["claim Ann 30 C-7"]


def test_a_half_filled_form_goes_to_json_and_back(log_in):
    ann = log_in("ann")
    ann.say("claim {}")
    ann.field("Days").fill("45")
    ann.button("Edit as JSON").click()
    assert json.loads(ann.field("Answer").input_value()) == {"days": 45}
    ann.button("Edit as a form").click()
    expect(ann.field("Days")).to_have_value("45")
    ann.button("Submit").click()
    expect(ann.fault_beside("Name")).to_have_text("This is required.")
