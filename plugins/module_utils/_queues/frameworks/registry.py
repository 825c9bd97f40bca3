"""All frameworks, and which of them wrote a message."""

from __future__ import annotations

from ..messages.message import Message
from .celery import CELERY, CELERY_PROTOCOL_1
from .dramatiq import DRAMATIQ
from .easynetq import EASYNETQ
from .framework import Framework, HasHeader
from .laravel import LARAVEL
from .masstransit import MASSTRANSIT
from .nservicebus import NSERVICEBUS
from .rebus import REBUS
from .sneakers import KICKS, SNEAKERS
from .spring import SPRING
from .symfony import SYMFONY, SYMFONY_SERIALIZED

# Those that are known by their headers come first, so that their bodies need not be parsed.
FRAMEWORKS = (
    *(CELERY, MASSTRANSIT, NSERVICEBUS, SPRING, REBUS, EASYNETQ, KICKS, SYMFONY, LARAVEL),
    *(DRAMATIQ, CELERY_PROTOCOL_1, SNEAKERS, SYMFONY_SERIALIZED),
)
NO_FRAMEWORK = Framework("none", lambda message: True)
_MARKS = HasHeader(name for one in FRAMEWORKS if isinstance(one.recognises, HasHeader) for name in one.recognises)
_UNMARKED = tuple(one for one in FRAMEWORKS if not isinstance(one.recognises, HasHeader))


def framework_of(message: Message) -> Framework:
    for framework in FRAMEWORKS if _MARKS(message) else _UNMARKED:
        if framework.recognises(message):
            return framework
    return NO_FRAMEWORK
