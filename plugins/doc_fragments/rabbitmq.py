# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How the RabbitMQ modules connect."""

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
    description: A PEM file of the authorities to trust, in place of the system's. The connection must then use TLS.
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
      - On the standard AMQP ports, the default is the same host's standard management port, with TLS if O(url) has it.
      - Only it lists queues, and shows bindings, length limits, TTLs and what workers hold.
    type: str
  result_backend:
    description:
      - Celery's result backend in Redis, as in V(redis://:password@host:6379/0). It needs the Python library redis.
      - Its results give the errors of Celery's dead letters, and show whether a replayed task has succeeded.
    type: str
    version_added: 1.2.0
  timeout:
    description: Seconds to wait for an answer of the broker, and for an alarm to end where there is no deadline.
    type: float
    default: 60
  heartbeat:
    description: The heartbeat timeout to ask for, in seconds. A lower one of the broker's wins.
    type: int
    default: 60
"""

    MOVING = r"""
options:
  use_last_delivery:
    description:
      - Go on although interrupted tasks may have used up a quorum queue's delivery limit. If this task is interrupted
        too, the broker can drop the messages in its hands.
    type: bool
    default: false
"""
