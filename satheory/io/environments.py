"""Gymnasium environments by name, as in ``gymnasium:FrozenLake-v1,map_name=8x8``."""

import inspect
import logging
import re
import warnings
from typing import Any

from satheory.io.keys import nearest
from satheory.io.numbers import read_number
from satheory.models.mdp import MDP

PREFIX = "gymnasium:"
_WORDS = {"true": True, "false": False, "none": None}


def gymnasium_mdp(source: str, discount: float | None) -> MDP:
    """Make the environment that ``source`` names, with its options, and read its table."""
    try:
        import gymnasium
    except ImportError:
        raise ValueError("Gymnasium is not installed; run: pip install gymnasium") from None
    if discount is None:
        raise ValueError("Gymnasium has no discount; give one, as --discount 0.9 or discount=0.9")
    name, *settings = re.split(r"[,?&]\s*(\w+)=", source.removeprefix(PREFIX))
    options = {key: _value(text) for key, text in zip(settings[::2], settings[1::2], strict=True)}
    with warnings.catch_warnings(record=True, action="always") as remarks:
        try:
            _check_options(gymnasium.make(name).unwrapped, options)
            environment = gymnasium.make(name, **options)
        except (gymnasium.error.Error, ImportError, KeyError, TypeError, AssertionError) as error:
            raise ValueError(f"Gymnasium cannot make it: {type(error).__name__}: {error}") from None
    for remark in dict.fromkeys(str(remark.message) for remark in remarks):
        logging.getLogger(__name__).warning(re.sub(r"\x1b\[\d+m|WARN: ", "", remark))
    return MDP.from_gymnasium(environment, discount)


def _value(text: str) -> Any:
    """A truth value, a number, a bracketed list of those, or else the text itself."""
    text = text.strip().strip("'\"")
    if text[:1] in ("[", "(") and text[-1:] in ("]", ")"):
        return [_value(item) for item in text[1:-1].split(",")]
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    if re.fullmatch(r"[-+]?[\d.][\d./eE+-]*", text):
        return read_number(text)
    return _WORDS.get(text.casefold(), text)


def _check_options(environment: Any, options: dict[str, Any]) -> None:
    parameters = inspect.signature(type(environment)).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key, value in options.items():
        if key not in parameters and not takes_any:
            raise ValueError(f"unknown option {key!r}; {nearest(key, parameters)}")
        # Any text is true in Python, so is_slippery=no would switch slipping on.
        is_switch = key in parameters and isinstance(parameters[key].default, bool)
        if is_switch and not isinstance(value, int):
            raise ValueError(f"the option {key} is true or false, not {value!r}")
