"""The report's browser of the failures, driven in Chromium."""

import base64
import json
import random
import shlex

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.labels import cause_id
from ansible_collections.outage.recovery.plugins.plugin_utils._report.model import CauseReplay
from ansible_collections.outage.recovery.plugins.plugin_utils._report.page import render_page
from tests.support import reports
from tests.support.browser import chromium
from tests.support.errors import PYTHON
from tests.support.queues import job

PHONE, DESKTOP = 360, 1280
RECOVER = "ansible-playbook -i hosts outage.recovery.recover"
DOWN, BUG = "failed with: down", "failed with: KeyError: <n> (at a.py:run)"
MARKUP = "</script></pre></body><img src=x onerror=\"document.title='ran'\"><!-- {{ 7 * 7 }} \u202e"
EXACT = "The command selects exactly these"
INEXACT = "This page cannot show exactly what the command selects"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


class Page:
    def __init__(self, browser, path, width=DESKTOP, scheme="light"):
        self.browser = browser
        browser.open(path, width, scheme)
        browser.value("started")

    def text(self, selector):
        return self.browser.value(f"document.querySelector({json.dumps(selector)})?.innerText")

    def set(self, **fields):
        for name, value in fields.items():
            field = f"Object.assign(document.getElementById('{name}'), {json.dumps({'value': value})})"
            self.browser.value(f"{field}.dispatchEvent(new Event('input', {{bubbles: true}}))")
        return self

    @property
    def ids(self):
        cells = "[...document.querySelectorAll('.failure summary > :nth-child(2)')]"
        return sorted(text.split()[-1] for text in self.browser.value(f"{cells}.map(one => one.innerText)"))

    @property
    def command(self):
        return self.text("#command")


def item(number, cause=DOWN, queue="orders", **more):
    given = {"queue": queue, "id": f"j{number}", "name": "charge", "time": f"2027-01-05T11:{number % 60:02}:30Z"}
    return {**given, "cause": cause, "error": "down", "payload": f'{{"order":{number}}}', "headers": "{}", **more}


def report_of(items, missing=0):
    store = reports.store("db/app", "database", backlog=len(items) + missing)
    store.items = items
    causes = []
    for label in dict.fromkeys(one["cause"] for one in items):
        count = sum(one["cause"] == label for one in items) + missing * (label == DOWN)
        causes.append(reports.cause(label, ["db/app"], range(count)))
        causes[-1].id, causes[-1].replays = cause_id(label), [CauseReplay(["db/app"], [RECOVER])]
    rows = [reports.row("db/app", store)]
    return reports.report(shared=rows, causes=causes, commands={"recover": RECOVER}, finished=reports.NOW)


@pytest.fixture
def write(tmp_path):
    def written(report):
        (tmp_path / "page.html").write_text(render_page(report), encoding="utf-8")
        return tmp_path / "page.html"

    return written


ITEMS = [
    item(1, payload='{"customer":"Zo\\u00eb","big":9007199254740993}'),
    item(2, headers='{"tenant":"acme"}'),
    item(3, queue="mail"),
    item(4, BUG, error=PYTHON, payload='{"customer":"ACME"}'),
]


def test_filters_and_their_commands(browser, write):
    page = Page(browser, write(report_of(ITEMS)))
    down, bug = cause_id(DOWN), cause_id(BUG)
    nothing = dict.fromkeys(("search", "cause", "place", "from", "to"), "")
    for filters, ids, variables in [
        ({}, "j1 j2 j3 j4", None),
        ({"cause": down}, "j1 j2 j3", f"-e recovery_cause={down}"),
        ({"search": "acme"}, "j2 j4", f"-e recovery_cause={bug},{down} -e recovery_search=acme"),
        ({"search": "acme", "cause": bug}, "j4", f"-e recovery_cause={bug} -e recovery_search=acme"),
        ({"search": "ZOË"}, "j1", f"""-e recovery_cause={down} -e '{{"recovery_search":"ZOË"}}'"""),
        ({"search": "a.me"}, "", None),
        ({"place": "mail"}, "j3", None),
        ({"from": "2027-01-05T11:02", "to": "2027-01-05T11:03"}, "j2 j3", None),
        ({"from": "2027-01-05T11:04"}, "j4", f"-e recovery_cause={bug}"),
    ]:
        page.set(**{**nothing, **filters})
        assert (page.ids, page.command) == (ids.split(), f"{RECOVER} {variables}" if variables else "")
        assert (EXACT in page.text("#verdict")) == bool(variables)
    assert "would take 2 more" in page.set(**{**nothing, "place": "mail"}).text("#verdict")
    assert page.text("#part") is None


def test_it_says_what_it_cannot_see(browser, write):
    report = report_of([*ITEMS, item(5, BUG, payload="x" * 2000 + "...")], missing=7)
    page = Page(browser, write(report))
    assert "only 5 of the 12" in page.text("#part")
    assert f"{INEXACT}. 7 more with the same cause" in page.set(cause=cause_id(DOWN)).text("#verdict")
    assert EXACT in page.set(cause=cause_id(BUG)).text("#verdict")
    assert f"{INEXACT}. 1 more are shown only in part" in page.set(search="acme").text("#verdict")
    report.causes[1].replays = [CauseReplay(["another store"], [RECOVER])]
    assert Page(browser, write(report)).set(cause=cause_id(BUG)).command == ""


def test_it_promises_nothing_where_stores_search_differently(browser, write):
    page = Page(browser, write(report_of([item(1, id="77"), item(2, headers='{"a": null}'), item(3, error="null")])))
    doubted = [text for text in ("77", "null", '"order"', "j2") if INEXACT in page.set(search=text).text("#verdict")]
    assert doubted == ["77", "null", '"order"']


def test_the_keyboard_alone_finds_opens_and_copies(browser, write):
    page = Page(browser, write(report_of(ITEMS)), PHONE, "dark")
    browser.press("/")
    browser.type("customer")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        browser.press(key)
    browser.value("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    assert ('"big": 9007199254740993' in page.text(".failure[open]"), page.text("mark")) == (True, "customer")
    assert browser.value("document.documentElement.scrollWidth") <= PHONE
    command = page.command
    browser.value("document.getElementById('copy').focus()")
    browser.press("Enter")
    browser.value("new Promise(function wait(done) { copy.innerText == 'Copy' ? setTimeout(wait, 9, done) : done() })")
    page.set(search="")
    browser.press("/")
    browser.paste()
    assert browser.value("document.getElementById('search').value") == command


@pytest.mark.parametrize("scripts", [True, False])
def test_whatever_a_store_holds_stays_text(browser, write, scripts):
    texts = dict.fromkeys(("id", "name", "error", "payload", "headers", "queue", "cause"), MARKUP)
    path = write(report_of([item(1, **texts)]))
    browser.open(path, PHONE, scripts=scripts)
    if scripts:
        search = "{{ 7 * 7 }}"
        words = shlex.split(Page(browser, path, PHONE).set(search=search).command)
        assert json.loads(words[-1]) == {"recovery_search": {"__ansible_unsafe": search}}
    browser.click(".failure summary")
    if scripts:
        browser.value("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    shown = browser.value("[...document.querySelectorAll('.failure pre')].map(one => one.innerText)")
    assert [text.startswith(MARKUP[:-1]) for text in shown] == [True] * 3
    assert (browser.value("document.images.length"), browser.value("controls.hidden")) == (0, not scripts)
    assert (browser.requests, browser.complaints) == ([path.as_uri()], [])


def test_ten_thousand_that_do_not_compress_fit(browser, write):
    noise = random.Random(1)
    texts = ("error", "payload", "headers")
    items = [
        item(n, **{name: base64.b64encode(noise.randbytes(1500)).decode() for name in texts}) for n in range(10_001)
    ]
    path = write(report_of(items))
    assert 5_000_000 < path.stat().st_size < 10_000_000
    page = Page(browser, path)
    assert (page.text("#count"), len(page.ids), "only 10000 of" in page.text("#part")) == ("10000 of 10000.", 25, True)
    browser.click("#more")
    assert len(page.ids) == 50
    assert page.set(search=items[9000]["payload"][:30]).ids == ["j9000"]
    assert INEXACT in page.text("#verdict")


def test_ids_time_left_and_colours(browser, write):
    report = report_of(ITEMS)
    report.causes[1].expires_in = 3 * 3600
    page = Page(browser, write(report))
    assert page.text(".cause code") == cause_id(DOWN)
    assert page.text("#expiry") == "3h left: db/app starts to delete its failures on Jan 05 15:00 UTC."
    keys = "[...document.querySelectorAll('.legend .key')]"
    legend = dict(
        browser.value(f"{keys}.map(key => [getComputedStyle(key).backgroundColor, key.parentNode.innerText])")
    )
    assert len(legend) == browser.value(f"{keys}.length")
    assert legend[browser.value("getComputedStyle(document.querySelector('.lane rect')).fill")] == "failed or set aside"


def test_the_copied_command_replays_what_is_shown(fleet, billing, browser):
    customer = "O'Neil & {{ sons }} $HOME"
    for name, error, who in [("a", PYTHON, customer), ("b", "down", customer), ("c", "down", "Ann"), ("d", "x", "Bo")]:
        billing.attempt(job(name, customer=who), headers={"error": error})
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}])

    fleet.run("survey", payloads=True)
    page = Page(browser, fleet.reports / "survey.html").set(search=customer.lower())
    assert (page.ids, EXACT in page.text("#verdict")) == (["a", "b"], True)
    fleet.paste(page.command)
    assert sorted(billing.work()) == ["a", "b"]
