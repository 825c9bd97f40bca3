"""The only place that knows AnsibleModule: options in, one call, result out."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Mapping, Sequence
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule, _load_params

from .errors import RecoveryError
from .zip_import import compile_once

compile_once()  # Now, as a module goes on to import its store.

# It gets the validated options, for which it has a TypedDict of its own, and whether this is check mode.
Action = Callable[[Any, bool], Mapping[str, Any]]
# Imports and batches make many objects and few cycles. With the default, a RabbitMQ replay takes a tenth more time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def long_run_options() -> dict[str, Any]:
    """The options of the documentation fragment `long_run`. `Budget.from_options` reads them."""
    return {
        "limit": {"type": "int"},
        "deadline": {"type": "float"},
        "rate": {"type": "float"},
        "progress_file": {"type": "path"},
    }


def raw_params() -> dict[str, Any]:
    """The parameters as they were passed. AnsibleModule logs them, so which are secret must be known before it."""
    params: dict[str, Any] = _load_params() or {}  # None under `ansible-test sanity`.
    return params


def run_module(action: Action, options: dict[str, Any], filters: Sequence[str] = (), **constraints: Any) -> None:
    """Call `action(params, check_mode)` and exit with its result.

    The result may hold `warnings` (a list) and `diff`. `filters` names the options that must not be null or
    empty when given. `constraints` are AnsibleModule's, such as `mutually_exclusive`.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Collecting what a process leaves when it ends takes a fifth of a short task.
    module = AnsibleModule(argument_spec=options, supports_check_mode=True, **constraints)
    try:
        _refuse_blank_filters(module.params, raw_params(), options, filters)
        result = action(module.params, module.check_mode)
    except RecoveryError as error:
        module.fail_json(msg=str(error), **_publish(module, error.result))
    else:
        module.exit_json(**_publish(module, result))


def _refuse_blank_filters(
    params: Mapping[str, Any], raw: Mapping[str, Any], options: Mapping[str, Any], filters: Sequence[str]
) -> None:
    """AnsibleModule makes null and absent look alike, so this reads the parameters as they were passed."""
    for option in filters:
        for name in (option, *options[option].get("aliases", ())):
            if name not in raw:
                continue
            # The parsed form too, since "a,,b" becomes a list.
            values = [raw[name], *(params[option] if isinstance(params[option], list) else ())]
            values += raw[name] if isinstance(raw[name], list) else []
            if any(value is None or (isinstance(value, str) and not value.strip()) for value in values):
                raise RecoveryError(
                    f"{name} is or holds null or an empty string, which is what a failed lookup looks like. "
                    "Give it a value, or leave the option out."
                )


def _publish(module: AnsibleModule, returned: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {"changed": False, **returned}
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    if not module._diff:
        result.pop("diff", None)
    return result
