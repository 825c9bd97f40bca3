"""Read YAML, and check it against an argument spec like those of the modules. Errors name the key, never a value."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import yaml

from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.text import key_only
from ..plugins.module_utils._common.times import span_seconds

_WORDS = {
    "str": "text (quote it)",
    "path": "an absolute path",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "list": "a list of texts (quote them)",
    "dict": "a mapping",
    "texts": "text, or a list of texts (quote them)",
    "span": "a span such as 90s, 15m, 24h or 7d, or `never`",
    "text_or_json": "text, or a mapping or list to be sent as JSON",
}


class _Unquoted(str):
    """What YAML would have read as a number or a time."""


class _Loader(yaml.SafeLoader):
    """Leaves numbers and times as they were typed, so that the token 0123 does not become 83."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, dummy in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise RecoveryError(f"line {key.start_mark.line + 1}: the key {key.value!r} occurs twice.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: _Unquoted(node.value))


def read_yaml(path: str) -> object:
    try:
        with open(path, "rb") as stream:
            return yaml.load(stream, _Loader)
    except OSError as error:
        raise RecoveryError(f"cannot be read: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # PyYAML's own words can quote a piece of the file, such as a token that starts with `*` or `!`.
        raise RecoveryError(
            f"line {line} is not valid YAML. Check the indentation, use no tabs, and quote values with punctuation."
        ) from None
    except yaml.YAMLError as error:
        raise RecoveryError("is not text in UTF-8.") from error
    except (KeyError, ValueError):
        raise RecoveryError("has a value that does not fit its `!!` tag. Take the tag out.") from None


def checked(given: object, spec: Mapping[str, Mapping[str, Any]], where: str = "") -> dict[str, Any]:
    """Every option of `spec`, converted, with its default or None if it was left out."""
    if not isinstance(given, dict):
        raise RecoveryError(f"{where.rstrip('.') or 'the file'} must be a mapping with the keys {', '.join(spec)}.")
    for name in given:
        if name not in spec:
            raise RecoveryError(f"{where}{key_only(name)} is not a known key. The known ones are {', '.join(spec)}.")
    options = {}
    for name, rules in spec.items():
        if given.get(name) is not None:
            options[name] = _value(given[name], rules, f"{where}{name}")
        elif rules.get("required"):
            raise RecoveryError(f"{where}{name} is required.")
        elif name in given and rules.get("no_log"):
            raise RecoveryError(f"{where}{name} is empty, as after a failed lookup. Give it, or leave the key out.")
        else:
            options[name] = rules.get("default")
    return options


def _value(given: object, rules: Mapping[str, Any], key: str) -> object:
    if "options" in rules:
        return checked(given, rules["options"], f"{key}.")
    value = _convert(given, rules["type"])
    if value is None:
        raise RecoveryError(f"{key} must be {_WORDS[rules['type']]}.")
    if "choices" in rules and value not in rules["choices"]:
        raise RecoveryError(f"{key} must be one of {', '.join(rules['choices'])}.")
    if isinstance(value, (int, float)) and rules["type"] in ("int", "float"):
        most = rules.get("most", math.inf)
        if not (0 < value <= most and math.isfinite(value)):
            raise RecoveryError(f"{key} must be above 0{'' if most == math.inf else f' and at most {most}'}.")
    return value


def _convert(given: object, kind: str) -> object:
    """None if it is of another kind."""
    if kind == "raw":
        return given
    if kind == "span":
        return _seconds(given)
    if kind == "texts":
        return _convert([given] if isinstance(given, str) else given, "list")
    if kind == "list":
        return given if isinstance(given, list) and all(isinstance(item, str) for item in given) else None
    if kind in ("bool", "dict"):
        return given if isinstance(given, bool if kind == "bool" else dict) else None
    if kind == "text_or_json":
        return _as_json(given) if isinstance(given, (dict, list)) else _convert(given, "str")
    if not isinstance(given, str):
        return None
    if kind == "path":
        return os.path.normpath(given) if os.path.isabs(given) and "\0" not in given else None
    try:
        return {"str": str, "int": int, "float": float}[kind](given)
    except ValueError:
        return None


def _seconds(given: object) -> float | None:
    """0 turns off what the span is for."""
    if given is False or given in ("never", "unlimited"):
        return 0.0
    text = given.strip() if isinstance(given, str) else ""
    return span_seconds(f"{text}s" if text[-1:].isdigit() else text)


def _as_json(given: object) -> str:
    if isinstance(given, dict):
        return "{" + ", ".join(f"{json.dumps(str(name))}: {_as_json(value)}" for name, value in given.items()) + "}"
    if isinstance(given, list):
        return "[" + ", ".join(map(_as_json, given)) + "]"
    is_number = isinstance(given, _Unquoted) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", given)
    return str(given) if is_number else json.dumps(given, default=str)
