"""hookd is killed while signed webhooks come in, from senders that repeat them."""

import hmac
import http.client
import re
from contextlib import suppress

from tests.chaos.hookd import HookdTrial
from tests.support.senders import github

SECRET = "chaos"


def item_of(request):
    """One that was changed on the way counts as lost."""
    signature = "sha256=" + hmac.new(SECRET.encode(), request.raw, "sha256").hexdigest()
    intact = request.headers["X-Hub-Signature-256"] == signature
    return request.path.partition("?item=")[2] if intact else "changed"


class WebhookTrial(HookdTrial):
    label = "webhooks"
    options = (("mode", "webhook"), ("verify", {"scheme": "github", "secret": SECRET}))
    item_of = staticmethod(item_of)

    def post(self, route, own):
        """Half of the time it is one of the last few again, whether or not that was acknowledged."""
        recent = self.sent.setdefault(route, [])
        if recent and own.random() < 0.5:
            item, body = own.choice(recent[-5:])
        else:
            item, body = f"hook-{next(self.numbers)}", own.randbytes(100_000 if own.random() < 0.1 else 300)
            recent[:] = [*recent[-5:], (item, body)]
        with suppress(OSError, http.client.HTTPException):
            if self.hookd.post(f"/{route}?item={item}", body, github(SECRET, body, item)) == 200:
                self.owed[route].add(item)

    def set_up(self):
        self.sent = {}
        super().set_up()

    def stored(self, route):
        """Whatever still looks like a webhook or a body, found without the collection's reader."""
        found = {path.name for path in (self.hookd.state / route).glob("bodies/*")}
        for path in (self.hookd.state / route).glob("journal/*.jsonl*"):
            found.update(re.findall(r'"query": "item=([\w-]+)"', path.read_text(errors="replace")))
        return found
