import pytest

from ansible_collections.outage.recovery.hookd.config import parse_config
from ansible_collections.outage.recovery.hookd.pace import Backoff
from ansible_collections.outage.recovery.hookd.schema import read_yaml
from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError

RUN = "receiver: {type: command, argv: [sleep, 0123]}"
ROUTES = f"routes: {{a: {{{RUN}}}}}\n"
VERIFIED = f"{RUN}, mode: webhook, verify: {{scheme: stripe, secret: 0123}}"


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="utf-8"):
        (tmp_path / "hookd.yml").write_bytes(text.encode(encoding))
        return parse_config(read_yaml(tmp_path / "hookd.yml"))

    return loaded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_defaults_and_values_as_they_were_typed(load, encoding):
    config = load(f"token: 0123\n{ROUTES}".replace("\n", "\r\n"), encoding)
    (route,) = config.routes
    assert (config.host, config.port, config.token) == ("127.0.0.1", 8086, "0123")
    assert (route.path, route.idempotent, route.receiver_options["argv"]) == ("/a", False, ["sleep", "0123"])


def test_a_verified_webhook_route_needs_no_token_and_has_its_own_defaults(load):
    (route,) = load(f"listen: 0.0.0.0:443\nroutes: {{a: {{{VERIFIED}}}}}").routes
    assert (route.reply.status, route.resign, route.on_rejected) == (200, True, "quarantine")
    assert (route.dedupe_for, route.max_body_bytes, route.stalled_after) == (86400, 25 << 20, 900)


def test_only_json_routes_on_loopback_count_as_private(load):
    texts = (ROUTES, f"listen: 0.0.0.0:80\ntoken: t\n{ROUTES}", f"routes: {{a: {{{VERIFIED}}}}}")
    assert [load(text).may_be_public for text in texts] == [False, True, True]


def test_routes_can_share_settings_through_an_anchor(load):
    config = load(f"routes:\n  a: &a {{{RUN}, rate: 2}}\n  b: {{<<: *a, rate: 3}}\n")
    assert [route.rate for route in config.routes] == [2, 3]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "the file must be a mapping"),
        ("routes: {}", "routes is empty"),
        (f"token: *s3cret\n{ROUTES}", "line 1 is not valid YAML"),
        (f"token: ''\n{ROUTES}", "token must be"),
        (f"token:\n{ROUTES}", "token is empty"),
        (f"metrics_token: ' '\n{ROUTES}", "metrics_token must be"),
        (f"token: !!bool s3cret\n{ROUTES}", "tag"),
        (f"listen: a..b:80\n{ROUTES}", "listen must be"),
        ("routes: {a: {receiver: {type: palace, api_key:s3cret}}}", "a space is missing"),
        ("routes: {a: {receiver: {type: http, url: 'http://127.0.0.1', headers: {Key:s3cret}}}}", "a space is missing"),
        (f"tokn: s3cret\n{ROUTES}", "tokn is not a known key"),
        (ROUTES * 2, "'routes' occurs twice"),
        (f"listen: 8086\n{ROUTES}", "listen must be"),
        (f"listen: 0.0.0.0:8086\n{ROUTES}", "token is required, because listen"),
        (f"listen: host.example:8086\n{ROUTES}", "token is required, because listen"),
        (f"state_dir: state\n{ROUTES}", "state_dir must be an absolute path"),
        (f"max_body_bytes: 9999999\n{ROUTES}", "max_body_bytes must be above 0 and at most"),
        (f"passthrough: palace\n{ROUTES}", "passthrough is not a URL"),
        (f"routes: {{../a: {{{RUN}}}}}", "a name is up to"),
        ("routes: {a: {}}", "routes.a.receiver is required"),
        ("routes: {a: {receiver: {type: ftp}}}", "routes.a.receiver.type must be one of"),
        ("routes: {a: {receiver: {type: http}}}", "routes.a.receiver.url is required"),
        (f"routes: {{a: {{{RUN}, idempotent: maybe}}}}", "routes.a.idempotent must be true or false"),
        (f"routes: {{a: {{{RUN}, reply: {{status: 500}}}}}}", "routes.a.reply.status must be 200 to 299"),
        (f"routes: {{a: {{{RUN}, reply: {{status: 204, body: x}}}}}}", "routes.a.reply.body cannot"),
        (f"tls_key: /key.pem\n{ROUTES}", "tls_key needs tls_cert"),
        (f"tls_cert: /missing.pem\n{ROUTES}", "tls_cert and tls_key cannot be loaded"),
        (f"listen: 0.0.0.0:80\npassthrough: http://127.0.0.1\nroutes: {{a: {{{VERIFIED}}}}}", "there is a passthrough"),
        *(
            (f"routes: {{a: {{{RUN}, {options}}}}}", f"routes.a.{problem}")
            for options, problem in [
                ("verify: {scheme: github, secret: s3cret}", "verify needs `mode: webhook`"),
                ("max_body_bytes: 3000000", "max_body_bytes must be at most 2000000"),
                ("dedupe_header: X-Id", "dedupe_header needs dedupe_for"),
                ("dedupe_for: a day", "dedupe_for must be a span"),
                ("set_aside_after: 1h", "set_aside_after needs `idempotent: true`"),
                ("idempotent: true, on_rejected: block", "on_rejected cannot be block"),
                ("mode: webhook, max_body_bytes: 26214401", "max_body_bytes must be above 0 and at most"),
                ("ignore_files: audit.jsonl", "ignore_files chooses among the files of a `journal`"),
                ("idempotent: true, journal: /j, files: ['']", "files must be a list of patterns"),
                ("mode: webhook, verify: {scheme: gitlab, secret: a, header: 'A: s3cret'}", "verify.header must be"),
                ("mode: webhook, verify: ", "verify is empty"),
                ("mode: webhook, verify: {}", "verify.scheme is required"),
                ("mode: webhook, verify: {scheme: github, secret: }", "verify.secret is required"),
                ("mode: webhook, verify: {scheme: github, secret: []}", "verify.secret is empty"),
                ("mode: webhook, verify: {scheme: github, secret: [s3cret, ' ']}", "verify.secret is empty"),
                ("mode: webhook, verify: {scheme: github, secret: s3cret, param: a}", "verify.param does not apply"),
                (
                    "mode: webhook, verify: {scheme: standard, secret: whpk_s3cret}",
                    "verify.secret must be a shared one",
                ),
                ("mode: webhook, verify: {scheme: basic, secret: s3cret}", "verify.secret must be `user:password`"),
                ("mode: webhook, verify: {scheme: github, secret: s3cret}, resign: true", "resign works only"),
            ]
        ),
        (f"routes: {{a: {{{RUN}, rate: nan}}}}", "routes.a.rate must be above 0"),
        (f"routes: {{a: {{{RUN}, concurrency: 2}}}}", "routes.a.concurrency can repeat"),
        (f"routes: {{a: {{{RUN}, path: /_hookd/health}}}}", "routes.a.path must"),
        (f"routes: {{a: {{{RUN}}}, b: {{{RUN}, path: /a}}}}", "routes.b.path is already used by the route a"),
        *(
            (f"routes: {{a: {{receiver: {{{receiver}}}}}}}", "token is required, because routes.a.receiver")
            for receiver in [
                "type: palace, url: 'http://127.0.0.1', api_key: s3cret",
                "type: http, url: 'http://127.0.0.1', secret_headers: {X: s3cret}",
                "type: http, url: 'http://127.0.0.1', headers: {Authorization: s3cret}",
                "type: pgmq, queue: q, dsn: 'postgresql://me:s3cret@127.0.0.1/db'",
                "type: pgmq, queue: q, login_password: s3cret",
            ]
        ),
    ],
)
def test_an_error_names_the_key_and_no_secret(load, text, problem):
    with pytest.raises(RecoveryError) as error:
        load(text)
    assert problem in str(error.value) and "s3cret" not in str(error.value)


def test_back_off_doubles_to_its_limit_with_jitter():
    backoff = Backoff(longest=8)
    pauses = [backoff.next() for dummy in range(20)]
    assert all(step / 2 <= pause <= step for pause, step in zip(pauses, [1, 2, 4, *[8] * 17]))
    assert len(set(pauses)) == 20
