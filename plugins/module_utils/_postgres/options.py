"""The connection options, and what libpq calls them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

SECRET_KEYWORDS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_NAME = re.compile(r"""(?:^|[\s,{])["']?([a-z_]+)["']?\s*[=:]""")

# In rising order of precedence: a socket directory wins over a host name.
LIBPQ_NAMES = {
    "login_host": "host",
    "login_unix_socket": "host",
    "login_port": "port",
    "login_user": "user",
    "login_password": "password",
    "login_db": "dbname",
    "ssl_mode": "sslmode",
    "ca_cert": "sslrootcert",
    "ssl_cert": "sslcert",
    "ssl_key": "sslkey",
}
# Left out, each of these means another server, database or role, or a connection that is not verified.
NEVER_BLANK = (
    *("dsn", "login_host", "login_unix_socket", "login_port", "login_user", "login_db"),
    *("ca_cert", "session_role"),
)


def connection_options(given: object = None) -> dict[str, Any]:
    """The options of the documentation fragment `postgres`. None has a default: that is for libpq to decide.

    `given` is the raw mapping that these options will validate. With it, secrets in `connect_params` are masked.
    """
    connect_params = given.get("connect_params") if isinstance(given, Mapping) else None
    return {
        "dsn": {"type": "str", "no_log": True},
        "login_host": {"type": "str"},
        "login_port": {"type": "int"},
        "login_user": {"type": "str"},
        "login_password": {"type": "str", "no_log": True},
        "login_db": {"type": "str"},
        "login_unix_socket": {"type": "str"},
        "ssl_mode": {"type": "str", "choices": ["allow", "disable", "prefer", "require", "verify-ca", "verify-full"]},
        "ca_cert": {"type": "path"},
        "ssl_cert": {"type": "path"},
        "ssl_key": {"type": "path", "no_log": False},
        "connect_params": {"type": "dict", **_masking(connect_params)},
        "session_role": {"type": "str"},
    }


def _masking(connect_params: object) -> dict[str, Any]:
    """Mask only the secrets: `no_log` on the whole would mask a `connect_timeout` of 2 in every count."""
    if connect_params is None:
        return {}
    # Ansible also takes a dict as text, in JSON or as `name=value` pairs.
    names = connect_params if isinstance(connect_params, Mapping) else _NAME.findall(str(connect_params))
    return {"options": {name: {"type": "raw", "no_log": name in SECRET_KEYWORDS} for name in names}}
