"""The colours and materials that a user declares for meshes."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from PIL import ImageColor

from purse_ros.objects.renderer import MATTE, METAL, PAINTED

_Value = TypeVar("_Value")
_DARKEST, _BRIGHTEST = 0.04, 0.92  # No real surface is wholly black or white.
STEEL = np.full(3, 0.65)  # for metal of no stated colour


def parse_colors(declared: list[str], names: list[str]) -> dict[str, np.ndarray]:
    def rgb(text: str) -> np.ndarray:
        return np.clip(np.array(ImageColor.getrgb(text)[:3]) / 255, _DARKEST, _BRIGHTEST)

    return _parse("--color", declared, names, rgb, "a CSS colour, such as yellow or '#d0a020'")


def parse_materials(declared: list[str], names: list[str]) -> dict[str, str]:
    materials = (PAINTED, MATTE, METAL)
    return _parse(
        "--material",
        declared,
        names,
        lambda text: materials[materials.index(text.lower())],
        " or ".join(materials),
    )


def _parse(
    option: str, declared: list[str], names: list[str], read: Callable[[str], _Value], wanted: str
) -> dict[str, _Value]:
    """Each is NAME=VALUE, or a VALUE for all the others."""
    values: dict[str, _Value] = {}
    given: dict[str, str] = {}
    for text in sorted(declared, key=lambda text: "=" in text):
        name, _, value = text.rpartition("=")
        if given.setdefault(name, text) != text:
            raise ValueError(
                f"{option} {given[name]} and {option} {text} are both for {name or 'every object'}. "
                f"Give each object one, as in {option} {name or names[0]}={value}."
            )
        if name and name not in names:
            raise ValueError(f"{option} {text} names no object. The names are {', '.join(names)}.")
        try:
            values |= dict.fromkeys([name] if name else names, read(value.strip()))
        except ValueError as error:
            raise ValueError(f"{option} {text} is not understood. Give {wanted}.") from error
    return values
