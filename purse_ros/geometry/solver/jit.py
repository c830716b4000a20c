"""How the kernels are compiled: strict IEEE arithmetic, no allocation and no interpreter lock."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so Numba's reference counting (_nrt) would only slow each call and the compiler.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_COMPILED = b"".join(source for source in _SOURCES if b"@kernel" in source or b"@subroutine" in source)
_DIGEST = hashlib.sha256(_COMPILED).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # Numba's cache notices edits to the function's own file only. Its entries are named after the function,
    # so a digest in the name keeps it from serving old code when a callee in another file changes.
    function.__qualname__ += f"_{_DIGEST}"
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as part of each of them."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))
