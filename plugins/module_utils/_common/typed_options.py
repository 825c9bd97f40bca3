"""A module's options as a typed record. Each field gives its own entry of Ansible's argument spec."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import Field, FrozenInstanceError, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from .errors import RecoveryError
from .module import run_module

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**hints: bool) -> Callable[[type], type]:
        return lambda cls: cls


Spec = dict[str, dict[str, Any]]
T = TypeVar("T", bound="Options")


def option(
    kind: str,
    default: object = None,
    *,
    least: float | None = None,
    most: float = math.inf,
    never_blank: bool = False,
    **spec: object,
) -> Any:
    """`never_blank` makes null an error, for an option whose absence would select or change more."""
    entry = {"type": kind, **({} if default is None else {"default": default}), **spec}
    metadata = {"spec": entry, "least": least, "most": most, "never_blank": never_blank}
    return field(default=None, metadata=metadata)  # pylint: disable=invalid-field-call


def names(*, never_blank: bool = True, **spec: Any) -> Any:
    return option("list", elements="str", never_blank=never_blank, **spec)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Options:
    """Every subclass is a dataclass. They share these methods, since making each its own would slow every start."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclass(init=False, repr=False, eq=False)(cls)

    def __init__(self, **given: object) -> None:
        defaults = {one.name: one.metadata["spec"].get("default") for one in fields(self)}
        if unknown := given.keys() - defaults.keys():
            raise TypeError(f"{type(self).__name__} has no option {min(unknown)}")
        vars(self).update(defaults, **given)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(name)

    @classmethod
    def spec(cls) -> Spec:
        return {one.name: dict(one.metadata["spec"]) for one in fields(cls)}

    @classmethod
    def of(cls: type[T], params: Mapping[str, Any]) -> T:
        """From values that Ansible has validated. Those that the record lacks are ignored."""
        given = {}
        for one in fields(cls):
            value, least, most = params.get(one.name), one.metadata["least"], one.metadata["most"]
            if value is None:
                continue
            if least is not None and not least <= value < math.inf:
                raise RecoveryError(f"{one.name} is {value}. Give {least} or more.")
            if least is not None and value > most:
                raise RecoveryError(f"{one.name} is {value}. Give {most} or less.")
            given[one.name] = value
        return cls(**given)


def run_typed_module(
    action: Callable[[T, bool], dict[str, Any]], options: type[T], spec: Spec | None = None, **constraints: Any
) -> None:
    """`spec` replaces entries that depend on the values given, such as whether a URL holds a secret."""
    never_blank = [one.name for one in fields(options) if one.metadata["never_blank"]]
    run_module(
        lambda params, check_mode: action(options.of(params), check_mode),
        {**options.spec(), **(spec or {})},
        never_blank,
        **constraints,
    )
