"""Users' text stays text, and secrets stay out, on the console and in every report."""

import json
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tests.support.ansible import BIN, environment
from tests.support.fleet import palace
from tests.support.queues import job
from tests.support.stores import Recorder, append, doubtful, mine, read_ledger, write_ledger

HOSTILE = "{{ 6 * 7 }}<script>alert('x')</script>\"$(touch pwned)\x1b[2J"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, dummy in attrs)

    def handle_data(self, data):
        self.text += data


@pytest.mark.oldest_ansible
def test_users_text_stays_text(fleet, billing):
    billing.attempt(job("j", actor=HOSTILE))
    home = fleet.add("web1") / "it's {{ here }} <b>"
    home.mkdir()
    ledger, notes = write_ledger(home / "state", doubtful(HOSTILE, "0123")), Recorder(fleet.home)
    fleet.add(
        "web1",
        ledgers=[{"path": {"__ansible_unsafe": str(ledger)}, "receiver": notes.receiver}],
        databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}],
        reason={"__ansible_unsafe": HOSTILE},
    )

    blocked = fleet.run("recover", status=2)
    resolved = fleet.paste(blocked.commands("Find out whether")[1])
    fleet.paste(resolved.commands("then recover")[1])

    assert notes.calls == [["0123", HOSTILE]]
    assert all(state.startswith("delivered") for state in read_ledger(ledger).values())
    assert not (fleet.home / "pwned").exists()
    assert resolved.report["decisions"][0]["why"] == HOSTILE
    for run in (blocked, resolved):
        page = Page(run.html)
        assert "\x1b" not in run.everything
        assert "42<script>" not in run.everything + page.text
        assert HOSTILE.replace("\x1b", "\\x1b") in page.text
        assert not page.tags & {"script", "link", "img"}
        assert not page.attributes & {"src", "href"}
        assert f"ledger {ledger}" in [case.get("name") for case in ElementTree.fromstring(run.xml).iter("testcase")]


@pytest.mark.oldest_ansible
def test_values_that_are_vaulted_or_templated(fleet, receiver, billing):
    def vaulted(text):
        command = [BIN / "ansible-vault", "encrypt", "--vault-password-file", "password", "--output", "-"]
        done = subprocess.run(
            command,
            input=text,
            cwd=fleet.home,
            env=environment(**fleet.env),
            capture_output=True,
            text=True,
            check=True,
        )
        return f"!vault {json.dumps(done.stdout)}"

    billing.fail_many(2)
    journal = append(fleet.add("web1") / "pending", mine("a"), mine("b"))
    (fleet.home / "password").write_text("open sesame")
    (fleet.home / "vars.yml").write_text(f"""
key: {vaulted("SECRET-key")}
palace: {{type: palace, url: "{receiver.url}", api_key: "{{{{ key }}}}"}}
recovery_journals: [{{path: {vaulted(str(journal))}, receiver: "{{{{ palace }}}}", concurrency: "{{{{ 1 + 1 }}}}"}}]
recovery_databases:
  - dsn: {vaulted(billing.database.dsn + "?password=SECRET-dsn")}
    queues: "{{{{ ['billing'] }}}}"
    include_successes: "{{{{ 1 == 2 }}}}"
    run_on: controller
recovery_rate: "{{{{ 50 * 2 }}}}"
recovery_reason: {vaulted("the provider was down")}
""")
    run = fleet.run("recover", "-vvv", "-e", "@vars.yml", "--vault-password-file", "password")
    assert (run.account, run.report["reason"]) == ({"found": 4, "delivered": 4}, "the provider was down")
    assert receiver.requests[0].headers["X-API-Key"] == "SECRET-key"
    assert "SECRET" not in run.everything


@pytest.mark.oldest_ansible
def test_no_secret_appears_even_when_it_is_echoed(fleet, receiver, billing):
    receiver.reply = lambda request: (401, dict(request.headers))
    port = billing.database.cluster.port
    billing.fail_many(1)
    journal = append(fleet.add("web1") / "pending", mine("a"))
    secret = palace(receiver, api_key="SECRET-key", secret_headers={"Authorization": "Bearer SECRET-token"})
    fleet.add(
        "web1",
        journals=[{"path": str(journal), "receiver": secret}],
        databases=[
            {"dsn": f"postgresql://postgres:SECRET-uri@127.0.0.1:{port}/{billing.database.name}", "queue": "billing"},
            {"dsn": f"host=127.0.0.1 port={port} user=stranger password=SECRET-keyword", "run_on": "controller"},
            {"dsn": "postgresql://ops:SECRET/slash@127.0.0.1/app"},
            {"dsn": billing.database.dsn, "login_port": "x", "login_password": "SECRET-option"},
            {"dsn": billing.database.dsn, "connect_params": {"sslpassword": "SECRET-param", "bad": 1}},
        ],
    )
    fleet.add("web2", databases=["postgresql://ops:SECRET-bare@127.0.0.1/app"])
    fleet.env["ANSIBLE_DISPLAY_ARGS_TO_STDOUT"] = "true"

    run = fleet.run("recover", "-vvvv", "--diff", status=2)

    assert receiver.requests[0].headers["X-API-Key"] == "SECRET-key"
    assert "HTTP 401" in json.dumps(run.report)
    assert [line for line in run.everything.splitlines() if "SECRET" in line] == []
