"""What must hold for any bytes at all of hookd's readers: a sender's proof, a stored webhook, and the file of ids."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from multidict import CIMultiDict

from ansible_collections.outage.recovery.hookd.recent_ids import RecentIds, repeatable_id
from ansible_collections.outage.recovery.hookd.verify import SCHEMES, build_scheme
from ansible_collections.outage.recovery.hookd.verify.scheme import Unverified
from ansible_collections.outage.recovery.plugins.module_utils._delivery.webhook import Body, Webhook
from ansible_collections.outage.recovery.plugins.module_utils._hookd.requests import describe_request
from ansible_collections.outage.recovery.plugins.module_utils._hookd.stored_webhook import (
    DamagedWebhook,
    read_webhook,
    request_id,
    webhook_line,
)
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.entry import Entry
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.parsing import parse_line

_BYTES = [b"\n", b"\r", b" ", b"\0", b"\xff", b"\xc3\xa9", b"\xd9\xa3"]
_ID, _STAMP = "0123456789abcdef01234567", "2026-12-24T03:00:00.000000+00:00"
_NO_ROUTE = os.path.join(os.path.dirname(__file__), "no-such-route")
WORDS = {
    "webhook_proof": [
        *_BYTES,
        *(b"t=", b"v1=", b"v1,", b"v0=", b"sha256=", b"Basic ", b",", b"=", b"&", b"%", b"+", b"token=", b"1800000000"),
        *(b"dXNlcjpwdw==", b'{"id": ', b'{"type": "url_verification", "challenge": ', b'"\\ud800"', b"1", b"}", b"["),
    ],
    "stored_webhook": [
        *_BYTES,
        *(b'"method": ', b'"query": ', b'"headers": ', b'"bytes": ', b'"base64": ', b'"file": ', b'"id": ', b'"ts": '),
        *(
            b'"path": ',
            b'"/a"',
            b'"event": ',
            b'"',
            b", ",
            b"null",
            b"true",
            b"[]",
            b"0",
            b'"A: b\\n"',
            b'"\\r"',
            b'"\\ud800"',
            b'"QQ=="',
        ),
        *(b'"../ledger"', b'"%s.body"' % (b"0" * 32), b"\\u0100", b": "),
    ],
    "recent_ids": [*_BYTES, _ID.encode(), b"6b000000", b"00000000", b"f", b"_", b"-"],
}
_PROOF_HEADERS = (
    *("X-Hub-Signature-256", "X-Shopify-Hmac-Sha256", "X-Signature", "Stripe-Signature", "X-Slack-Signature"),
    *("webhook-signature", "X-Gitlab-Token", "Authorization", "webhook-challenge"),
)
_SECRET = "whsec_" + os.urandom(24).hex()  # New at each run, so that no fuzzer has it among its inputs.
_OPTIONS = {"basic": {"username": "user"}} | {name: {"tolerance": 0} for name in ("stripe", "slack", "standard")}
_SCHEMES = [build_scheme({"scheme": name, "secret": [_SECRET], **_OPTIONS.get(name, {})}, "verify") for name in SCHEMES]


def _passes(scheme, pairs, query, body):
    headers = CIMultiDict((name, value.decode("utf-8", "surrogateescape")) for name, value in pairs)
    scheme.handshake(headers)
    identity = scheme.identify(headers, body)
    assert repeatable_id(identity.delivery_id) and isinstance(identity.event, str)
    try:
        scheme.confirm(scheme.proof(headers, query), body)
    except Unverified as error:
        assert str(error).isascii()
        return False
    return True


def webhook_proof(content):
    """The lines are a signature, a time and an id, and the rest is the body."""
    proof, stamp, message_id, data = (*content.split(b"\n", 3), b"", b"", b"")[:4]
    pairs = [(name, proof) for name in _PROOF_HEADERS] + [("webhook-id", message_id or b"id")]
    pairs += [(name, stamp) for name in ("webhook-timestamp", "X-Slack-Request-Timestamp")]
    query, body = proof.decode("ascii", "ignore"), Body.of(data)
    stored = Webhook(_ID, _STAMP, "POST", "", [(name, value.decode("latin-1")) for name, value in pairs], body)
    for scheme in _SCHEMES:
        # Nothing passes without the secret.
        assert not _passes(scheme, pairs, query, body)
        if scheme.name == "query":
            assert _SECRET not in scheme.stored_query(f"{query}&token={_SECRET}")
        # Whatever headers were stored, a fresh signature passes, and for that body only.
        if scheme.signs_time:
            fresh = [(name, value.encode("latin-1")) for name, value in scheme.signed_now(stored).headers]
            assert _passes(scheme, fresh, "", body) and not _passes(scheme, fresh, "", Body.of(data + b" "))


def stored_webhook(content):
    value = content.translate(None, b"\0\r\n").decode("latin-1")
    line = webhook_line(_ID, _STAMP, "PUT", "a=1", f"A: {value}\nA: b", value, "", content, len(content))
    # Any body and any header come back as they were.
    (entry,) = parse_line(0, line)
    webhook = read_webhook(entry, _NO_ROUTE)
    assert (webhook.body.read(), webhook.headers) == (content, [("A", value), ("A", "b")])

    # Any other line is named as damaged, or is one well-formed request. Later keys replace those of a sound line.
    sound = webhook_line(_ID, _STAMP, "PUT", "", "", "", "", b"", 0)
    for text in (*content.split(b"\n"), sound[:-2] + b", " + content.replace(b"\n", b"") + b"}"):
        for entry in (piece for piece in parse_line(0, text) if isinstance(piece, Entry) and piece.is_webhook):
            json.dumps([request_id(entry), describe_request(_NO_ROUTE, entry, True)], ensure_ascii=False).encode()
            with suppress(DamagedWebhook):
                webhook = read_webhook(entry, _NO_ROUTE)
                sent = [
                    webhook.method,
                    webhook.path,
                    webhook.query,
                    *(text for pair in webhook.headers for text in pair),
                ]
                assert not set("".join(sent).encode("latin-1")) & set(b"\0\r\n")
                assert " " not in webhook.method + webhook.path + webhook.query
                assert b"\0" not in os.fsencode(webhook.received)  # A command gets it in its environment.


def recent_ids(content):
    """No damage hides an id that was saved before or after it, or makes a new hook a repeat."""
    before, after, new = (repeatable_id(os.urandom(8).hex()) for dummy in range(3))
    with tempfile.TemporaryDirectory() as route:
        Path(route, "recent-ids").write_bytes(f"{before}\n".encode() + content)
        recent = RecentIds(route, most=1000)
        recent.load([after, content.decode("latin-1")])
        recent.save()
        recent = RecentIds(route, most=1000)
        recent.load([])
    assert [recent.latest(hook_id) for hook_id in (before, after, new)] == [before, after, None]
