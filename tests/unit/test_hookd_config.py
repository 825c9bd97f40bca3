import pytest

from ansible_collections.outage.recovery.hookd.config import parse_config
from ansible_collections.outage.recovery.hookd.pace import Backoff
from ansible_collections.outage.recovery.hookd.schema import read_yaml
from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError

RUN = "receiver: {type: command, argv: [sleep, 0123]}"
ROUTES = f"routes: {{a: {{{RUN}}}}}\n"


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
        (f"routes: {{a: {{{RUN}, rate: nan}}}}", "routes.a.rate must be above 0"),
        (f"routes: {{a: {{{RUN}, concurrency: 2}}}}", "routes.a.concurrency can repeat"),
        (f"routes: {{a: {{{RUN}, path: /_hookd/health}}}}", "routes.a.path must"),
        (f"routes: {{a: {{{RUN}}}, b: {{{RUN}, path: /a}}}}", "routes.b.path is also that of the route a"),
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
