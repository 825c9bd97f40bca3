"""Send the summary to `recovery_notify` when there is news. No module is called, so none logs a secret."""

from __future__ import annotations

import json
import uuid
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...module_utils._common.errors import RecoveryError
from ...module_utils._delivery.options import receiver_options
from ...module_utils._delivery.outcome import Outcome
from ...module_utils._delivery.receiver import OutgoingRequest, Receiver
from .._kinds.files import RECEIVER_SECRETS
from .._report.files import replace_file
from .._report.model import Report
from .._report.news import Situation, moved_work, situation
from .._run.entry_checks import check_entry
from .._run.step import Step
from .._text import one_line
from .stats import verdict_of

_FORMAT = 1
_TIMEOUT_SECONDS = 10


@dataclass
class Message:
    """The last one. It is written down before it is sent, so that a run that is killed leaves it owed."""

    about: Situation = field(default_factory=Situation)
    key: str = ""
    accepted: bool = True


def notify(step: Step, report: Report, text: str, memory: Path) -> list[str]:
    """Returns warnings. Nothing that goes wrong here may take the place of the verdict, so it never raises."""
    if step.check_mode or not step.settings.is_set("recovery_notify") or step.run.read("notified"):
        return []
    try:
        if step.settings.get("recovery_notify") is not False:
            with closing(_receiver(step)) as receiver:
                _send_news(step, receiver, report, text, memory)
    except Exception as error:
        cause = one_line(step.secrets.mask(str(error)))
        return [f"The notification was not sent, and the next run tries again. {cause}"]
    return []


def _receiver(step: Step) -> Receiver:
    # Few runs notify, and Ansible compiles all that is imported anew for each run.
    from ...module_utils._delivery.building import build_receiver

    given = step.settings.mapping("recovery_notify")
    if not given:
        raise RecoveryError(
            "recovery_notify is empty, which is what a failed lookup looks like. To notify nobody, set it to false."
        )
    step.secrets.add(given, RECEIVER_SECRETS)
    options = receiver_options(given)
    check_entry(given, options, "recovery_notify")
    # A chat's webhook has its secret in the address, whichever key holds it, and an error page may repeat the path.
    address = urlsplit(str(given.get("secret_url") or given.get("url") or ""))
    step.secrets.add({"parts": [address.path.strip("/"), address.query]}, ["parts"])
    checked = ArgumentSpecValidator(options).validate({"timeout": _TIMEOUT_SECONDS, **given})
    if checked.error_messages:
        raise RecoveryError(f"recovery_notify: {checked.error_messages[0]}")
    return build_receiver(checked.validated_parameters)


def _send_news(step: Step, receiver: Receiver, report: Report, text: str, memory: Path) -> None:
    last, current = _recall(memory), situation(report)
    if report.not_reached:  # What was wrong on those hosts is not known to be over.
        current.troubles = sorted({*current.troubles, *last.about.troubles})
    is_news = current.differs_from(last.about) or moved_work(report)
    if not is_news and last.accepted and not step.settings.switch("recovery_notify_always"):
        return
    message = Message(current, uuid.uuid4().hex if is_news or last.accepted else last.key, accepted=False)
    _remember(memory, message)
    step.run.write(True, "notified")
    body = json.dumps({"text": text, **verdict_of(report)}).encode()
    attempt = receiver.send(OutgoingRequest(body, message.key), receiver.timeout)
    if attempt.outcome is not Outcome.ACCEPTED:
        raise RecoveryError(f"The receiver of recovery_notify did not accept it: {attempt}")
    message.accepted = True
    _remember(memory, message)


def _recall(memory: Path) -> Message:
    """A memory that is damaged costs one message too many, and never one too few."""
    try:
        stored = json.loads(memory.read_bytes())
        return Message(Situation(**stored["about"]), stored["key"], stored["accepted"])
    except FileNotFoundError:
        return Message()
    except (ValueError, KeyError, TypeError):
        return Message(key=uuid.uuid4().hex, accepted=False)


def _remember(memory: Path, message: Message) -> None:
    memory.parent.mkdir(exist_ok=True)
    replace_file(memory, json.dumps({"format": _FORMAT, **asdict(message)}, indent=1) + "\n")
