# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How the RabbitMQ modules connect, which messages they work on, and how a run is named."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - RabbitMQ 3.10 or later
  - The Python library amqp 5.1 or later, where the task runs
options:
  url:
    description:
      - The broker, as in V(amqp://user:password@host:5672/vhost). V(amqps://) turns TLS on.
      - The default is the environment variable E(RABBITMQ_URL). The other options win over its parts.
    type: str
  login_host:
    description: The broker's host. Give this or O(url).
    type: str
  login_port:
    description: Its AMQP port. That is 5672, or 5671 with TLS, unless it is given.
    type: int
  login_user:
    description: The user, who is V(guest) unless one is given.
    type: str
  login_password:
    description: The user's password.
    type: str
  login_protocol:
    description: V(amqps) turns TLS on. The broker's certificate and host name are always checked.
    type: str
    choices: [amqp, amqps]
  vhost:
    description: The virtual host, which is V(/) unless one is given.
    type: str
  ca_cert:
    description: A PEM file of the authorities to trust, in place of the system's.
    type: path
    aliases: [cacert, cafile]
  client_cert:
    description: A PEM file with a certificate to show to the broker.
    type: path
    aliases: [cert, certfile]
  client_key:
    description: Its key, if that is in a file of its own.
    type: path
    aliases: [key, keyfile]
  management_url:
    description:
      - The management API, as in V(http://host:15672). The login is the same, unless this URL has its own, and needs
        the tag C(management).
      - Give it if you can. Only it lists queues, and shows length limits, delivery limits, TTLs and what workers hold.
    type: str
  timeout:
    description: Seconds to wait for an answer of the broker, and for an alarm to end where there is no deadline.
    type: float
    default: 60
  heartbeat:
    description: The heartbeat timeout to ask for, in seconds. A lower one of the broker's wins.
    type: int
    default: 60
"""

    QUEUES = r"""
options:
  queues:
    description:
      - The work queues. Each one's delayed messages are in C(<queue>.DQ) and its dead letters in C(<queue>.XQ), if
        those exist, as Remoulade and Dramatiq have them.
    type: list
    elements: str
    aliases: [queue]
  dead_letters:
    description:
      - Other dead-letter queues. Each maps to its work queue, or to a list of the work queues that share it.
      - Without O(queues), the work queues are the ones that are named here.
    type: dict
"""

    FILTERS = r"""
options:
  all_queues:
    description: Work on every queue of the virtual host. It needs O(management_url).
    type: bool
    default: false
  actor_names:
    description: Values of the body's C(actor_name), or names of Celery tasks.
    type: list
    elements: str
  message_ids:
    description: Values of the body's C(message_id), ids of Celery tasks, or else of the property C(message_id).
    type: list
    elements: str
  match:
    description: JSON that the body must contain. A Celery body counts as an object with C(args) and C(kwargs).
    type: dict
  header_match:
    description: JSON that the headers must contain.
    type: dict
  error_match:
    description:
      - A shell-style pattern on the error, or on its cause as M(outage.recovery.rabbitmq_info) shows it.
      - The error is the header C(error), C(x-error), C(x-exception-message) or C(MT-Fault-Message), else Dramatiq's
        traceback, else the broker's reason, such as V(rejected) or V(expired).
    type: str
  died_after:
    description:
      - Last dead-lettered at or after this time. A message without the header C(x-death) does not pass.
      - An RFC 3339 time, a YAML timestamp, or a span before now such as V(90m), V(2h) or V(7d). No zone means UTC.
    type: raw
  died_before:
    description: Last dead-lettered before this time, which is written like O(died_after).
    type: raw
notes:
  - A message must pass all the filters that are given. An empty list selects nothing. Null or an empty string is an
    error, because that is what a failed lookup looks like.
"""

    MOVING = r"""
options:
  batch_size:
    description: The most messages in one transaction, up to 10000. Batches of large messages are smaller by themselves.
    type: int
    default: 1000
  use_last_delivery:
    description:
      - Go on although interrupted tasks may have used up a quorum queue's delivery limit. If this task is interrupted
        too, the broker can drop the messages in its hands.
    type: bool
    default: false
  reason:
    description: Why this is done. A replay or flush with a run id keeps it in the run's record.
    type: str
  operator:
    description: Who does it, kept likewise. The default is C(user@host), naming the person behind sudo.
    type: str
"""

    RUN = r"""
options:
  run_id:
    description:
      - Names this operation. The same id from a retried pipeline or from many hosts does the work once. An interrupted
        run resumes, and a finished one changes nothing. C(limit) then counts across all of its tasks.
      - The same id with other queues or filters is an error. The broker forgets a run 30 days after its last use.
    type: str
  max_count:
    description: Fail, before anything is changed, if more messages than this are selected for the whole run.
    type: int
notes:
  - Messages that the filters leave go round to the tail of their queue. A task that runs to its end keeps their
    order. Their TTL starts anew.
  - A dry run with filters has to look at the messages, and is refused on a quorum queue with a delivery limit.
"""
