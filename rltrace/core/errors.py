"""Errors that are the user's to fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The message names the key and the fix, and is shown without a traceback."""


class Interrupted(BaseException):
    """A signal stopped the run after its state was saved. No `Exception`, so it ends a sweep."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def not_installed(key: str, package: str) -> UserError:
    return UserError(f"{key}: it needs a further package. Run: pip install {package}")


def suggest(word: str, options: Iterable[str], prefix: str = "") -> str:
    """Name the closest option, if one is close, and then all of them, each after `prefix`."""
    options = sorted(options)
    close = get_close_matches(word, options, n=1)
    hint = f"Did you mean {prefix}{close[0]}? " if close else ""
    return f"{hint}Choose from: {', '.join(prefix + option for option in options)}."


def choose(key: str, word: str, options: Iterable[str]) -> str:
    """The option that `word` spells, whatever its case and punctuation."""
    known = {re.sub(r"[\W_]", "", option.lower()): option for option in options}
    try:
        return known[re.sub(r"[\W_]", "", word.lower())]
    except KeyError:
        raise UserError(f"{key}={word}: not known. {suggest(word, known.values())}") from None
