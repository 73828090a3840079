"""Typed, frozen, validated settings, and the numbers in them that can be swept."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from numbers import Real
from pkgutil import resolve_name
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from rltrace.core.errors import UserError, suggest


class Grid(tuple[float, ...]):
    """The values of a swept key."""


def _sweepable(expected: str, allowed: Callable[[float], bool], kind: type = float) -> Any:
    def number(x: Any) -> float:
        if isinstance(x, bool) or not isinstance(x, Real):
            raise ValueError(f"expected {expected}, or a list of them")
        if not (math.isfinite(x) and allowed(float(x))):
            raise ValueError(f"expected {expected}")
        return kind(x)

    def check(value: Any) -> float | Grid:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, str) or not isinstance(value, Sequence):
            return number(value)
        grid = Grid(number(x) for x in value)
        if not grid or len(set(grid)) < len(grid):
            raise ValueError("a swept list needs at least one value, and no value twice")
        return grid

    return PlainValidator(check)


Numbers = float | Sequence[float]
Fraction = Annotated[Numbers, _sweepable("a number from 0 to 1", lambda x: 0 <= x <= 1)]
Rate = Annotated[Numbers, _sweepable("a number, 0 or more", lambda x: x >= 0)]
Steps = Annotated[
    Numbers, _sweepable("a whole number, 1 or more", lambda x: x >= 1 and x % 1 == 0, int)
]


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a whole number")
    return value


Whole = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_not_a_flag)]
Count = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_not_a_flag)]


class Settings(BaseModel):
    """Keyword arguments, checked on construction. A list in a sweepable field is a `Grid`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def given(self, key: str) -> bool:
        """Whether a key was set, and not left to its default."""
        return key in self.model_fields_set and getattr(self, key) is not None

    def grids(self, prefix: str = "") -> dict[str, Grid]:
        """The swept keys, those of nested settings included."""
        found = {}
        for key, value in self:
            if isinstance(value, Grid):
                found[prefix + key] = value
            elif isinstance(value, Settings):
                found |= value.grids(f"{prefix}{key}.")
        return found

    def unswept(self) -> Self:
        """With the largest value of each swept key."""
        values: dict[str, Any] = {key: max(x) for key, x in self if isinstance(x, Grid)}
        values |= {key: x.unswept() for key, x in self if isinstance(x, Settings)}
        return self.model_copy(update=values)

    def to_config(self) -> dict[str, Any]:
        """Plain data, from which `from_config` builds these settings again."""

        def plain(value: Any) -> Any:
            if isinstance(value, Settings):
                return {"_target_": _public_name(type(value)), **value.to_config()}
            return list(value) if isinstance(value, tuple) else value

        return {key: plain(value) for key, value in self}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate plain data. A nested mapping with a `_target_` names its settings class."""
        values = dict(config)
        for key, value in config.items():
            if isinstance(value, Mapping) and "_target_" in value:
                values[key] = from_target(value, f"{prefix}{key}.")
        try:
            return cls(**values)
        except ValidationError as error:
            problems = {e["loc"][0]: cls._explain(e, values, prefix) for e in error.errors()}
            raise UserError("\n".join(problems.values())) from None

    @classmethod
    def _explain(cls, error: Mapping[str, Any], values: Mapping[str, Any], prefix: str) -> str:
        key = error["loc"][0]
        if error["type"] == "extra_forbidden":
            known = (prefix + name for name in cls.model_fields)
            return f"{prefix}{key}: no such key. {suggest(prefix + key, known)}"
        if error["type"] == "missing":
            return f"{prefix}{key} is required: add {prefix}{key}=..."
        if error["type"] == "is_instance_of":
            return f"{prefix}{key}: choose one with {prefix}{key}=NAME; tracewm list shows them."
        reason = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if error["type"] == "tuple_type":
            reason = "expected a list in square brackets"
        if error["type"] in ("int_type", "float_type") and isinstance(error["input"], list):
            reason = f"this key takes one value; for several jobs, use -m {prefix}{key}=a,b"
        return f"{prefix}{key}={values[key]}: {reason}."


def _public_name(cls: type) -> str:
    """The shortest import path, so that stored configs outlive a move between modules."""
    packages = accumulate(cls.__module__.split("."), lambda a, b: f"{a}.{b}")
    homes = (p for p in packages if getattr(sys.modules.get(p), cls.__name__, None) is cls)
    return f"{next(homes, cls.__module__)}.{cls.__qualname__}"


def from_target(config: Mapping[str, Any], prefix: str) -> Settings:
    """The settings of the class that `config["_target_"]` names."""
    values = dict(config)
    target = values.pop("_target_")
    try:
        cls = resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{prefix}_target_={target}: cannot be imported ({error}). "
            "If it is your own, add --config-dir and its folder."
        ) from None
    if not (isinstance(cls, type) and issubclass(cls, Settings)):
        raise UserError(f"{prefix}_target_={target}: expected a subclass of Settings.")
    return cls.from_config(values, prefix)
