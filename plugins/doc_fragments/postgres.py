# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How to reach a PostgreSQL database."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  dsn:
    description:
      - A libpq connection string, as a URI or as keywords. The other connection options override its parts.
      - It can hold a password, so it is never logged.
    type: str
  login_host:
    description: The server's name or address.
    type: str
  login_port:
    description: The server's port.
    type: int
  login_user:
    description: The role to log in as.
    type: str
  login_password:
    description: That role's password.
    type: str
  login_db:
    description: The database that holds the queues.
    type: str
  login_unix_socket:
    description: The directory of the server's Unix socket. It overrides O(login_host).
    type: str
  ssl_mode:
    description: Whether to use TLS, and how to check the server's certificate.
    type: str
    choices: [allow, disable, prefer, require, verify-ca, verify-full]
  ca_cert:
    description: A file of certificate authorities to check the server against. With it, or with libpq's C(sslrootcert),
      O(ssl_mode) defaults to V(verify-full).
    type: path
  ssl_cert:
    description: A file with the client's certificate.
    type: path
  ssl_key:
    description: A file with the client's private key.
    type: path
  connect_params:
    description:
      - Further libpq parameters, such as C(connect_timeout) or C(service). They override the other options.
      - C(password) and C(sslpassword) are masked.
    type: dict
  session_role:
    description: A role to switch to after logging in.
    type: str
  lock_timeout:
    description: Fail after waiting this many seconds for a lock on a table or a row.
    type: float
    default: 5
requirements:
  - psycopg 3.1 or newer on the host that runs the task, which can be the controller
notes:
  - What the connection options leave out is left to libpq, so C(PG*) variables, service files and C(.pgpass) work.
  - Null or an empty string for the server, the database, the role or O(ca_cert) is an error, so that a failed lookup
    does not send the task elsewhere.
  - Set them once for all PGMQ modules with C(module_defaults) for C(group/outage.recovery.pgmq).
  - Works through PgBouncer in transaction mode.
  - The collection's C(docs/database-rights.md) lists the rights that each module needs.
"""
