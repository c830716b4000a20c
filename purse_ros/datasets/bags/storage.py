"""A bag's files, as one stream of messages. What is missing or damaged is an error, never a shorter stream."""

import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from purse_ros.support.files import reading_yaml

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

METADATA = "metadata.yaml"
_NAME = re.compile(r"(?P<bag>.+?)(_(?P<part>\d{1,6}))?(?P<kind>\.mcap|\.db3|\.bag)(\.zstd|\.active)?")
_DATE = re.compile(r"\d{4}(-\d\d){5}$")  # `rosbag record --split` names each part by its own start.
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # No CDR message starts so.
_REPAIRS = {".mcap": "mcap recover", ".db3": "sqlite3 FILE .recover", ".bag": "rosbag reindex"}
_READ_THE_REST = f"Copy the bag again, or remove {METADATA} to read what is there."

Window = tuple[int, int]  # from and before, in nanoseconds on the recorder's clock
ALL_TIME = (0, 2**63 - 1)
_LEAST_SEEK = 250_000_000  # nanoseconds. Over a shorter gap, reading on is as quick.


class Message(NamedTuple):
    topic: str
    time: int  # when it was recorded
    body: Any


def is_bag(path: Path) -> bool:
    return bool(_files_in(path) or (path / METADATA).exists()) if path.is_dir() else path.is_file()


class Storage:
    """It opens one file at a time and keeps none open, so it may be sent to another process."""

    def __init__(self, path: Path) -> None:
        path = path.parent if path.name == METADATA else path
        self.path, self.remarks = path, list[str]()
        self.types: dict[str, str] = {}  # of the topics that have messages, such as sensor_msgs/msg/Image
        self._parts: list[tuple[Window, Path]] = []
        files, listed = self._find_files()
        counts = Counter[str]()
        for file in files:
            with _opened(file) as reader:
                self._parts.append(((reader.start_time, reader.end_time), file))
                for connection in (each for each in reader.connections if each.msgcount):
                    counts[connection.topic] += connection.msgcount
                    self.types[connection.topic] = connection.msgtype
        for topic in listed - counts:
            raise ValueError(
                f"{path} is incomplete: {METADATA} lists {listed[topic]} messages on {topic}, and its files hold "
                f"{counts[topic]}. {_READ_THE_REST}"
            )
        if not counts:
            raise ValueError(f"{path} holds no messages. Record it again.")
        self.start = min(start for (start, _), _ in self._parts)

    def topics_of(self, *kinds: str) -> list[str]:
        return sorted(topic for topic, kind in self.types.items() if kind in kinds)

    def find(self, name: str) -> str | None:
        """The topic of that name, with or without its first slash."""
        return next((topic for topic in self.types if topic.lstrip("/") == name.lstrip("/")), None)

    def first_messages(self, topics: Collection[str]) -> dict[str, Any]:
        """The body of each topic's first message."""
        found: dict[str, Any] = {}
        for topic, _, body in self.messages(topics):
            found.setdefault(topic, body)
            if len(found) == len(topics):
                break
        return found

    def choose(self, kinds: tuple[str, ...], named: str, option: str) -> str:
        """The named topic, or else the only one of those types."""
        fitting, what = self.topics_of(*kinds), " or ".join(kind.rpartition("/")[2] for kind in kinds)
        if not fitting:
            raise ValueError(
                f"{self.path} has no {what} messages; its topics are {listing(self.types)}. Record them too."
            )
        if named and (topic := self.find(named)) in fitting:
            return str(topic)
        if named or len(fitting) > 1:
            fault = f"no {what} messages on {named}" if named else f"several {what} topics"
            raise ValueError(f"{self.path} has {fault}. Choose one with {option}: {listing(fitting)}.")
        return fitting[0]

    def messages(
        self, topics: Collection[str], window: Window | None = None, wanted: Callable[[], int] = int
    ) -> Iterator[Message]:
        """In the order of recording, decoded by the definitions in the bag itself where it has them.

        Within a `window`, messages are skipped up to the time that `wanted` gives, which may move on meanwhile.
        """
        start, stop = window or ALL_TIME
        for (first, last), file in self._parts:
            if window and not (max(start, wanted()) < last and first < stop):
                continue
            with _opened(file) as reader:
                connections = [each for each in reader.connections if each.topic in topics and each.msgcount]
                if not connections:
                    continue
                store, count, is_ros1 = _typestore(connections), 0, isinstance(reader, rosbag1.Reader)
                decode = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
                found = (
                    _seeking(reader, connections, window, wanted) if window else reader.messages(connections)
                )
                for connection, time, data in found:
                    plain = zstd.decompress(data) if data[:4] == _ZSTD_MAGIC and not is_ros1 else data
                    yield Message(connection.topic, time, decode(plain, connection.msgtype))
                    count += 1
                if not window and count < (indexed := sum(each.msgcount for each in connections)):
                    raise EOFError(f"only {count} of {indexed} messages could be read")

    def _find_files(self) -> tuple[list[Path], Counter[str]]:
        """The files in order, and how many messages the bag says that each topic has."""
        path = self.path
        if path.is_file():
            if not (name := _NAME.fullmatch(path.name)):
                raise ValueError(f"{path} is not a bag. Give a folder, or an .mcap, .db3 or .bag file.")
            parts = {each["part"] for each in _files_in(path.parent).values() if _bag(each) == _bag(name)}
            if name["part"] and len(parts) > 1:
                self.remarks.append(f"It is one of {len(parts)} files of {path.parent}, and was read alone.")
            return [path], Counter()
        if (path / METADATA).exists():
            with reading_yaml(
                path / METADATA, "Correct it, or remove it to read the files alone."
            ) as content:
                facts, listed = content["rosbag2_bagfile_information"], Counter[str]()
                files = [path / Path(name).name for name in facts["relative_file_paths"]]
                for entry in facts["topics_with_message_count"]:
                    listed[entry["topic_metadata"]["name"]] += int(entry["message_count"])
            for file in files:
                if not (file.exists() and _NAME.fullmatch(file.name)):
                    raise ValueError(
                        f"{path} is incomplete: it has no bag file {file.name}. {_READ_THE_REST}"
                    )
            if unlisted := [each.name for each in _files_in(path) if each.stem not in _stems(files)]:
                self.remarks.append(f"{METADATA} does not list {listing(unlisted)}, which were not read.")
            return files, listed
        found = _files_in(path)
        numbers = sorted(int(name["part"] or 0) for name in found.values())
        if len({_bag(name) for name in found.values()}) > 1 or len(set(numbers)) < len(numbers):
            names = listing(file.name for file in found)
            raise ValueError(f"{path} holds several bags: {names}. Give each one that you mean as DATA.")
        if len(numbers) > 1 and numbers != list(range(len(numbers))):
            missing = min(set(range(len(numbers))) - set(numbers))
            raise ValueError(
                f"{path} is incomplete: part {missing} is missing. Copy it, or give files as DATA."
            )
        is_ros1 = all(name["kind"] == ".bag" for name in found.values())
        cause = "ROS 1 keeps no list of a bag's parts" if is_ros1 else f"It has no {METADATA}"
        self.remarks.append(
            f"{cause}, so the recording may have been cut short. Its {len(found)} files were read."
        )
        return sorted(found, key=lambda file: int(found[file]["part"] or 0)), Counter()


def listing(names: Iterable[str], most: int = 40) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")


def _files_in(folder: Path) -> dict[Path, re.Match]:
    names = {file: _NAME.fullmatch(file.name) for file in folder.iterdir() if not file.name.startswith(".")}
    return {file: name for file, name in names.items() if name and file.is_file()}


def _bag(name: re.Match) -> str:
    """What the names of one recording's parts share."""
    return _DATE.sub("", name["bag"]) if name["part"] else name["bag"]


def _stems(files: list[Path]) -> set[str]:
    """Playing a compressed bag leaves an unpacked copy beside each file."""
    return {stem for file in files for stem in (file.stem, Path(file.stem).stem)}


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    kind = _NAME.fullmatch(file.name)["kind"]  # type: ignore[index]
    for log in (file.with_name(f"{file.name}-{ending}") for ending in ("wal", "journal")):
        if log.exists() and log.stat().st_size:  # The reader would pass it over.
            raise ValueError(
                f"{file} is unfinished: part of it is in {log.name}. Stop the recorder, then run "
                "`sqlite3 FILE vacuum` on it."
            )
    with TemporaryDirectory() as scratch:
        plain = Path(scratch, f"bag{kind}")  # SQLite is given a URI, in which ?, # and % would be misread.
        try:
            if file.suffix == ".zstd":
                with zstd.open(file) as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            else:
                plain.symlink_to(file.resolve())
            if kind == ".db3":
                _check_pages(plain)
            with (rosbag1.Reader if kind == ".bag" else rosbag2.Reader)(plain) as reader:
                yield reader
        except _Undefined as error:
            raise ValueError(
                f"{file} does not define {error}. Record with `--storage mcap`, which does."
            ) from None
        except Exception as error:  # Damage surfaces as whatever the parser, SQLite or a codec raises.
            if isinstance(error, OSError) and error.errno not in (None, 22):  # 22: a seek before the start
                raise
            cause = str(error).replace(str(plain), file.name).partition("\n")[0].rstrip(".") or repr(error)
            raise ValueError(
                f"{file} is truncated or damaged ({cause}). Copy it again, or repair it with `{_REPAIRS[kind]}`."
            ) from error


def _seeking(
    reader: Any, connections: list[Connection], window: Window, wanted: Callable[[], int]
) -> Iterator[tuple[Connection, int, bytes]]:
    # An MCAP file with no index of chunks would be read from its start for each seek.
    can_seek = getattr(getattr(reader, "storage", None), "chunks", True)
    while True:
        for connection, time, data in reader.messages(connections, max(window[0], wanted()), window[1]):
            if time >= wanted():
                yield connection, time, data
            if can_seek and wanted() > time + _LEAST_SEEK:
                break
        else:
            return


def _check_pages(file: Path) -> None:
    """SQLite fills a short last page with zeros. Its header has the page's size at 16, where 1 means 65,536."""
    with file.open("rb") as stream:
        page = int.from_bytes(stream.read(18)[16:], "big")
    if not page or file.stat().st_size % (65_536 if page == 1 else page):
        raise EOFError("it ends inside a page")


class _Undefined(Exception):
    pass


def _typestore(connections: list[Connection]) -> Typestore:
    """Only these topics' definitions are parsed, so no other topic can spoil the bag."""
    types = {}
    for connection in connections:
        form, text = connection.msgdef
        if form == MessageDefinitionFormat.MSG and text:
            types.update(get_types_from_msg(text, connection.msgtype))
        elif form == MessageDefinitionFormat.IDL:
            for part in filter(str.strip, re.split(r"={80}\nIDL: .*\n", text)):
                types.update(get_types_from_idl(part))
    if undefined := {connection.msgtype for connection in connections} - set(types):
        # Before Iron, SQLite bags held no definitions.
        standard = get_typestore(Stores.ROS2_HUMBLE).fielddefs
        if unknown := undefined - set(standard):
            raise _Undefined(listing(unknown))
        types = {**standard, **types}
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return store
