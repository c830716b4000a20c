"""Reading and writing files, with errors that a user can act on."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

MAX_YAML_BYTES, MAX_JSON_BYTES = 10**7, 10**8
_MAX_YAML_VALUES, _MAX_YAML_DEPTH = 10**6, 32


def write_whole(path: Path, data: bytes) -> None:
    """Write `path` so that it holds either all of `data` or what it held before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(*paths: Path | None) -> None:
    """Before the work whose result they are to hold. Their folders need not exist yet."""
    for path in filter(None, paths):
        folder = next(each for each in path.absolute().parents if each.exists())
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise ValueError(
                f"{path} cannot be written in {folder} ({error.strerror}). Choose another place."
            ) from error


def write_json(path: Path, value: object) -> None:
    write_whole(path, json.dumps(value, allow_nan=False).encode() + b"\n")


def checksum(content: object) -> str:
    """Of JSON's values alone, so that the file may be reformatted."""
    values = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def upgraded(
    content: dict[str, Any], upgrades: Mapping[int, Callable[[dict], dict]], latest: int
) -> dict[str, Any]:
    """A file's content in the `latest` format. `upgrades[n]` takes content of format n to the next."""
    version = content["format_version"]
    if version != latest and version not in upgrades:
        cause = "needs a newer purse_ros" if version > latest else "was never released"
        raise ValueError(
            f"its format is {version}, which {cause}; this one reads {min(upgrades)} to {latest}"
        )
    for step in range(int(version), latest):
        content = upgrades[step](content)
    return content


def reading_json(path: Path, remedy: str) -> AbstractContextManager[Any]:
    """Yield the file's content. A fault in it, also one found by the body, names the file and the remedy."""
    return _reading(path, json.loads, MAX_JSON_BYTES, remedy)


def reading_yaml(path: Path, remedy: str, max_bytes: int = MAX_YAML_BYTES) -> AbstractContextManager[Any]:
    """The same for YAML 1.2, which includes JSON."""
    return _reading(path, _parse_yaml, max_bytes, remedy)


def _parse_yaml(data: bytes) -> Any:
    from ruamel.yaml import YAML, YAMLError

    try:
        _check_expansion(YAML(typ="safe", pure=True).parse(data))
        return YAML(typ="safe", pure=True).load(data)
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        cause = f"line {mark.line + 1}: {problem}" if mark else str(error).splitlines()[0]
        raise ValueError(f"it is not YAML in UTF-8 or UTF-16 ({cause})") from error


def _check_expansion(events: Iterator[Any]) -> None:
    """An alias repeats all of its anchor's values, so a few nested ones in a tiny file can stand for billions."""
    from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

    count, sizes, opened = 0, dict[str, int](), list[tuple[str, int]]()
    for event in events:
        if isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = _MAX_YAML_VALUES  # Until it ends, an alias of it would hold itself.
        elif isinstance(event, CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, AliasEvent) else 1
        if len(opened) > _MAX_YAML_DEPTH:
            raise RecursionError
        if count > _MAX_YAML_VALUES:
            raise ValueError(
                f"with any aliases written out, it is over the limit of {_MAX_YAML_VALUES:,} values"
            )


@contextmanager
def _reading(path: Path, parse: Callable[[bytes], Any], max_bytes: int, remedy: str) -> Iterator[Any]:
    try:
        if path.stat().st_size > max_bytes:
            raise ValueError(f"it is over the limit of {max_bytes / 10**6:g} MB")
        yield parse(path.read_bytes())
    except FileNotFoundError as error:
        raise ValueError(f"{error.filename} is missing. {remedy}") from error
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is truncated or is not JSON ({error}). {remedy}") from error
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply. {remedy}") from None
    except KeyError as error:
        raise ValueError(f"{path} has no entry {error}. {remedy}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"{path}: {str(error).rstrip('.')}. {remedy}") from error
