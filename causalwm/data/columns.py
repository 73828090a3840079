"""Which columns of a user's table are what."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from rltrace.core.settings import Settings


def _name(value: Any) -> Any:
    """A header may be a number, and one name may come in a list."""
    value = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
    return str(value) if type(value) in (int, float) else value


def _names(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        value = [] if value is None else [value]
    return tuple(map(_name, value))


Name = Annotated[str | None, BeforeValidator(_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Columns(Settings):
    """Names match whatever their case, spaces and punctuation.

    `episode=False` and `time=False` say that a column which looks like one is not.
    `terminated=True` says that every episode's last row is a true end.
    """

    state: Names = ()
    action: Names = ()
    reward: Name = None
    episode: Annotated[str | Literal[False] | None, BeforeValidator(_name)] = None
    time: Annotated[str | Literal[False] | None, BeforeValidator(_name)] = None
    terminated: Annotated[str | Literal[True] | None, BeforeValidator(_name)] = None
    truncated: Name = None
    next_state: Names = ()
    categorical: Names = ()
    one_step: bool | None = None
    missing: Literal["refuse", "drop"] = "refuse"
    decimal: Literal["point", "comma"] | None = None

    def chosen(self) -> list[tuple[str, str]]:
        """Each key that names a column, and that name."""
        keys = "state", "action", "reward", "episode", "time", "terminated", "truncated"
        values = {key: getattr(self, key) for key in (*keys, "next_state")}
        return [
            (key, name)
            for key, x in values.items()
            for name in (x if isinstance(x, tuple) else [x])
            if isinstance(name, str)
        ]
