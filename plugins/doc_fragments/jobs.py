# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Options that the `jobs_*` modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  url:
    description:
      - The server. For Redis or Valkey, a URL that starts with C(redis://), C(rediss://) or C(unix://). Anything else
        is a PostgreSQL connection string.
      - Redis Cluster and Sentinel are refused. Behind Sentinel, give the address of the current primary.
    type: str
    required: true
  login_user:
    description: The user, in place of the one in O(url).
    type: str
  login_password:
    description: The password, in place of the one in O(url).
    type: str
  ca_cert:
    description: A file of certificate authorities. With it, the connection must be encrypted, and is verified.
    type: path
  client_cert:
    description: A certificate to show to the server. With it, a connection to Redis must be encrypted.
    type: path
  client_key:
    description: The key of O(client_cert), unless that file has it.
    type: path
  framework:
    description: Work on this framework only. The default is all that are found.
    type: str
    choices: [sidekiq, bullmq, rq, dramatiq, oban, pg-boss, graphile-worker, procrastinate]
  prefix:
    description:
      - On Redis, work only on the keys with this prefix, given without its last colon. That is BullMQ's C(prefix),
        Dramatiq's C(namespace), or the namespace of Sidekiq's keys. The default is all that are found.
    type: str
  schema:
    description: In PostgreSQL, work only on the job tables of this schema.
    type: str
  session_role:
    description: In PostgreSQL, a role to switch to after logging in.
    type: str
  timeout:
    description: Seconds to wait for the server.
    type: float
    default: 60
requirements:
  - For Redis or Valkey, the Python library C(redis) 5 or later where the task runs
  - For PostgreSQL, the Python library C(psycopg) 3.1 or later where the task runs
notes:
  - A queue has the name that its framework gives it. Where two frameworks or prefixes have a queue of one name, results
    tell them apart, as in V(sidekiq:default). Options take either form, and the short one means both queues.
"""
