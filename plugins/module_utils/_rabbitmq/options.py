"""The options of the RabbitMQ modules. The controller reads them too, so this imports no AMQP library."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.basic import env_fallback

from .._common.errors import RecoveryError
from .._common.module import Action, long_run_options, raw_params, run_module

Params = Mapping[str, Any]
Spec = dict[str, Any]

FILTERS = ("actor_names", "message_ids", "match", "header_match", "error_match", "died_after", "died_before")
_NEVER_BLANK = ("queues", "group_by", "run_id", "destination", "patch", *FILTERS)
_LEAST = {
    **dict.fromkeys(("samples", "canary", "max_count", "backlog_timeout", "canary_timeout", "canary_settle"), 0),
    **dict.fromkeys(("batch_size", "max_queue_depth", "max_replays", "scan_limit", "timeout", "heartbeat"), 1),
}


def connection_options(given: Params | None = None) -> Spec:
    """`given` is the raw mapping that these options will validate. With it, a login in `management_url` is masked."""
    return {
        "url": {"type": "str", "no_log": True, "fallback": (env_fallback, ["RABBITMQ_URL"])},
        "login_host": {"type": "str"},
        "login_port": {"type": "int"},
        "login_user": {"type": "str"},
        "login_password": {"type": "str", "no_log": True},
        "login_protocol": {"type": "str", "choices": ["amqp", "amqps"]},
        "vhost": {"type": "str"},
        "ca_cert": {"type": "path", "aliases": ["cacert", "cafile"]},
        "client_cert": {"type": "path", "aliases": ["cert", "certfile"]},
        "client_key": {"type": "path", "aliases": ["key", "keyfile"], "no_log": False},
        "management_url": {"type": "str", "no_log": "@" in str((given or {}).get("management_url"))},
        "timeout": {"type": "float", "default": 60},
        "heartbeat": {"type": "int", "default": 60},
    }


def queue_options() -> Spec:
    return {"queues": {"type": "list", "elements": "str", "aliases": ["queue"]}, "dead_letters": {"type": "dict"}}


def filter_options() -> Spec:
    return {
        "actor_names": {"type": "list", "elements": "str"},
        "message_ids": {"type": "list", "elements": "str"},
        "match": {"type": "dict"},
        "header_match": {"type": "dict"},
        "error_match": {"type": "str"},
        "died_after": {"type": "raw"},
        "died_before": {"type": "raw"},
    }


def _moving_options() -> Spec:
    return {
        **long_run_options(),
        "batch_size": {"type": "int", "default": 1000},
        "use_last_delivery": {"type": "bool", "default": False},
        "reason": {"type": "str"},
        "operator": {"type": "str"},
    }


def _run_options() -> Spec:
    return {
        **_moving_options(),
        **queue_options(),
        **filter_options(),
        "all_queues": {"type": "bool", "default": False},
        "run_id": {"type": "str"},
        "max_count": {"type": "int"},
    }


def info_options() -> Spec:
    return {
        **queue_options(),
        "samples": {"type": "int", "default": 0},
        "group_by": {"type": "list", "elements": "str"},
        "payloads": {"type": "bool", "default": False},
        "scan_limit": {"type": "int", "default": 10000},
    }


def replay_options() -> Spec:
    return {
        **_run_options(),
        "destination": {"type": "str"},
        "patch": {"type": "dict"},
        "reset_retries": {"type": "bool", "default": True},
        "track": {"type": "bool", "default": False},
        "max_replays": {"type": "int"},
        "max_queue_depth": {"type": "int"},
        "backlog_timeout": {"type": "float", "default": 30},
        "canary": {"type": "int"},
        "canary_timeout": {"type": "float", "default": 300},
        "canary_settle": {"type": "float", "default": 10},
    }


def flush_options() -> Spec:
    return {
        **_run_options(),
        "target": {"type": "str", "choices": ["active-only", "dead-only", "all"], "default": "all"},
        "backup": {"type": "bool", "default": False},
    }


def restore_options() -> Spec:
    return {
        **_moving_options(),
        "run_id": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["restored", "discarded"], "default": "restored"},
        "backlog_timeout": {"type": "float", "default": 30},
    }


def export_options() -> Spec:
    return {
        **queue_options(),
        **filter_options(),
        "all_queues": {"type": "bool", "default": False},
        "dest": {"type": "path", "required": True},
        "force": {"type": "bool", "default": False},
        "limit": {"type": "int"},
    }


def check_numbers(params: Params) -> None:
    for name, least in _LEAST.items():
        if params.get(name) is not None and not least <= params[name] < math.inf:
            raise RecoveryError(f"{name} is {params[name]}. Give {least} or more.")
    for name, most in (("batch_size", 10000), ("samples", 100), ("heartbeat", 65535)):
        if (params.get(name) or 0) > most:
            raise RecoveryError(f"{name} is {params[name]}. Give {most} or less.")


def run_rabbitmq_module(action: Action, options: Spec) -> None:
    never_blank = [name for name in _NEVER_BLANK if name in options]
    run_module(action, {**connection_options(raw_params()), **options}, never_blank)
