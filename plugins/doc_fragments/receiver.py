# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `receiver` option."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  max_consecutive_failures:
    description: After this many attempts in a row that are not accepted, the task fails with C(stopped=receiver).
    type: int
    default: 5
  receiver:
    description:
      - Where to deliver. Each attempt has one of five outcomes, and C(docs/receivers.md) lists every status.
      - A 2xx or exit 0 is I(accepted). No connection, a failed health check, 408, 429 and 503 are I(not taken), and
        C(Retry-After) is honoured up to 120 seconds. 400, 413 and 422 are I(rejected).
      - A wrong address, key or header (such as 301, 401, 404 and 415), a TLS failure and a missing program are
        I(misconfigured), and fail the task at once.
      - What may have been processed is I(unknown), such as a time-out, 302, 303, 500 and a non-zero exit.
    type: dict
    suboptions:
      type:
        description: The kind of receiver.
        type: str
        required: true
        choices:
          palace: The palace daemon's C(POST /mine), judged by its body as well as its status. Not for ledgers.
          http: >-
            JSON by POST, with an C(Idempotency-Key) that is the same on every attempt. A ledger sends one request for
            each id, with the id in the field C(id).
          command: >-
            A program, run without a shell as the task's user. A journal entry goes on standard input, and ledger ids
            are appended as arguments.
          pgmq: >-
            One message for each entry or id, with the header C(Idempotency-Key) from PGMQ 1.5 on. It needs psycopg 3.1
            or newer.
      timeout:
        description:
          - Seconds for one whole attempt. A command that takes longer is killed with its children.
          - The default is 600 for V(palace), 300 for V(command), and else 30.
        type: float
      url:
        description:
          - For V(http), where to post. For V(palace), the base URL; the default is E(PALACE_DAEMON_URL).
          - Redirects are not followed and no proxy is used.
        type: str
      secret_url:
        description: In place of O(receiver.url), for a webhook whose address is a secret. It is masked.
        type: str
      api_key:
        description: For V(palace), sent as C(X-API-Key). The default is E(PALACE_API_KEY).
        type: str
      endpoint:
        description: For V(palace), a path other than C(/mine) to post to, such as C(/silent-save).
        type: str
      headers:
        description: For V(http) and V(palace), further request headers.
        type: dict
      secret_headers:
        description: Like O(receiver.headers), but the values are masked in results and logs.
        type: dict
      health:
        description:
          - For V(http) and V(palace), a path on the receiver to GET with the receiver's headers, or V(false) for no
            check. While it does not answer 2xx, nothing is sent and nothing becomes uncertain.
          - A journal's entry, and any mine, counts as done only once a later check has passed.
          - For V(palace) the default is C(/health), and a 4xx there, other than 408 and 429, means that the daemon
            offers no check.
          - That path stays well when the daemon's PostgreSQL stops, so V(palace) also asks for an empty search.
        type: raw
        version_added: 1.1.0
      outcomes:
        description:
          - 'For V(http) and V(palace), statuses that mean something else here, such as C({accepted: [303]}).'
          - The keys are C(accepted), C(not_taken), C(rejected), C(unknown) and C(misconfigured). Each has a list of
            statuses, or of classes such as C(5xx). A status wins over its class.
          - What is C(not_taken) or C(misconfigured) is sent again unasked, so list there only what was not processed.
        type: dict
        version_added: 1.1.0
      failure_body:
        description:
          - For V(http) and V(palace), a regular expression. If it is found in the body of a reply that would be
            accepted, the outcome is unknown.
          - One that starts with C(*) is a shell-style pattern for the whole body.
        type: str
        version_added: 1.1.0
      validate_certs:
        description: The server's TLS certificate is verified unless this is V(false).
        type: bool
      ca_path:
        description: A PEM file of CA certificates to trust instead of the system's.
        type: path
      client_cert:
        description: A PEM file with a client certificate, and its key unless O(receiver.client_key) is given.
        type: path
      client_key:
        description: A PEM file with the key of O(receiver.client_cert).
        type: path
      argv:
        description:
          - For V(command), the program and its arguments. Its environment has C(IDEMPOTENCY_KEY).
          - An id that starts with C(-) could pass for an option, so it is only sent if this list has C(--).
        type: list
        elements: str
      queue:
        description: For V(pgmq), the queue. What the connection options leave out is left to libpq.
        type: str
      drop_fields:
        description:
          - For V(pgmq), top-level fields to leave out of each message.
          - V([ts]) takes out the time that M(outage.recovery.journal_enqueue) added.
        type: list
        elements: str
        version_added: 1.1.0
      dsn:
        description: For V(pgmq), a libpq connection string or URI.
        type: str
      login_host:
        description: For V(pgmq), the server's host name.
        type: str
      login_port:
        description: For V(pgmq), the server's port.
        type: int
      login_user:
        description: For V(pgmq), the user to log in as.
        type: str
      login_password:
        description: For V(pgmq), that user's password.
        type: str
      login_db:
        description: For V(pgmq), the database.
        type: str
      login_unix_socket:
        description: For V(pgmq), the directory of the server's socket.
        type: str
      ssl_mode:
        description: For V(pgmq), whether and how to use TLS.
        type: str
        choices: [allow, disable, prefer, require, verify-ca, verify-full]
      ca_cert:
        description: For V(pgmq), the CA certificates that the server's must be signed by.
        type: path
      ssl_cert:
        description: For V(pgmq), a client certificate.
        type: path
      ssl_key:
        description: For V(pgmq), the key of that certificate.
        type: path
      connect_params:
        description: For V(pgmq), further libpq parameters.
        type: dict
      session_role:
        description: For V(pgmq), a role to switch to after logging in.
        type: str
"""
