"""One folder of the text index: checking it for damage, reading it, and its lists of words."""

import mmap
import os
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson
import tantivy
from msgspec import Struct

from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.base.files import replace_file
from codex_browser.catalogue.cache_folder import file_signature, read_signatures, write_signatures
from codex_browser.search.schema import KEY, NUMBER_BITS
from codex_browser.search.tokenizer import KINDS, non_ascii_letters
from codex_browser.sources.jsonl import zstd

# This file exists while the vocabularies may lack words that are committed.
UNLISTED_FILE = "unlisted"
META_FILE = "meta.json"
_LOCK_FILE = ".tantivy-meta.lock"
_SEGMENT_SUFFIXES = ("term", "idx", "pos", "fast", "fieldnorm", "store")
# An agent's sandbox on Linux has this folder of its own even when all others are read-only.
_SHARED_MEMORY = "/dev/shm"


class Shard:
    """A shard that is open for reading. It stays as it was when it was opened."""

    def __init__(self, folder: Path, meta: bytes, earlier: "Shard | None" = None) -> None:
        """Open a shard. What `earlier` has checked or unpacked is not done again."""
        sound = earlier._sound if earlier else ()
        known = earlier.vocabularies if earlier else {}
        self.folder = folder
        self._meta = meta
        self._lacks_words = (folder / UNLISTED_FILE).exists()
        with _reporting_damage(folder):
            self._files = _segment_files(folder)
            self._sound: set[str] = _check_files(self._files, read_signatures(folder).union(sound))
            # With removed passages, as in tantivy's statistics.
            self.size: int = sum(segment["max_doc"] for segment in orjson.loads(meta)["segments"])
            self.searcher = _open(folder)
            self.vocabularies: dict[str, Vocabulary] = {
                kind: Vocabulary(folder, kind, known.get(kind)) for kind in KINDS
            }

    @classmethod
    def current(cls, folder: Path, earlier: "Shard | None") -> "Shard":
        """Open a shard, or return `earlier` if nothing was committed since."""
        while True:
            meta = _read_meta(folder)
            if earlier and earlier._meta == meta and not earlier._lacks_words:
                return earlier
            try:
                return cls(folder, meta, earlier)
            except UnusableIndexError:
                if _read_meta(folder) == meta:  # or else a writer has just merged files away
                    raise

    def check(self) -> None:
        """Raise if a file was damaged since it was opened. The files are mapped, so that shows."""
        with _reporting_damage(self.folder):
            for path in self._files:
                with suppress(FileNotFoundError):  # merged away, but still there for this process
                    self._sound |= _check_files([path], self._sound)

    def keys(self, query: tantivy.Query) -> list[int]:
        """Return the sorted keys of all the passages that match."""
        with _reporting_damage(self.folder):
            result = self.searcher.search(
                query, self.size + 1, count=False, order_by_field=KEY, order=tantivy.Order.Asc
            )
            return [key for key, _ in result.hits]

    def best(self, query: tantivy.Query, limit: int) -> tuple[dict[int, float], int]:
        """Return the highest scores by key, and how many passages match in all."""
        with _reporting_damage(self.folder):
            result = self.searcher.search(query, limit)
            hits = result.hits[::-1]  # so that a long passage, which is in pieces, keeps its best
            keys = self.searcher.fast_field_values(KEY, [address for _, address in hits])
            scores = {int(key or 0): score for key, (score, _) in zip(keys, hits, strict=True)}
            return scores, result.count  # type: ignore[attr-defined]  # missing from the stubs

    def runs(self, query: tantivy.Query) -> list[int]:
        """Return the first key of each run that has a match, however many passages match."""
        by_run = {"histogram": {"field": KEY, "interval": 2**NUMBER_BITS, "min_doc_count": 1}}
        with _reporting_damage(self.folder):
            buckets = self.searcher.aggregate(query, {"runs": by_run})["runs"]["buckets"]
            return [int(bucket["key"]) for bucket in buckets]

    def count(self, query: tantivy.Query) -> int:
        with _reporting_damage(self.folder):
            count: int = self.searcher.search(query, 1).count  # type: ignore[attr-defined]
            return count

    def frequency(self, field: str, word: str) -> int:
        with _reporting_damage(self.folder):
            return self.searcher.doc_freq(field, word)


def check_segments(folder: Path, thorough: bool = False) -> None:
    """Check a shard's files, or only those that changed, and note them. Hold the write lock."""
    with _reporting_damage(folder):
        known = set() if thorough else read_signatures(folder)
        sound = _check_files(_segment_files(folder), known)
    if sound != known:
        write_signatures(folder, sound)


def _segment_files(folder: Path) -> list[str]:
    files = []
    for segment in orjson.loads(_read_meta(folder))["segments"]:
        stem = os.path.join(folder, segment["segment_id"].replace("-", ""))
        files += [f"{stem}.{suffix}" for suffix in _SEGMENT_SUFFIXES]
        if deletes := segment["deletes"]:
            files.append(f"{stem}.{deletes['opstamp']}.del")
    return files


def _check_files(paths: Iterable[str], known: set[str]) -> set[str]:
    """Check the files whose signatures are not known to be sound. Return all their signatures."""
    signatures = set()
    for path in paths:
        signature = file_signature(path)
        if signature not in known:
            _compare_checksum(path)
        signatures.add(signature)
    return signatures


def _compare_checksum(path: str) -> None:
    """Raise if a file is damaged. Tantivy ends each with a checksum, but never compares it."""
    with open(path, "rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    # The file ends with a footer in JSON, the footer's length and a magic number.
    footer_start = -8 - int.from_bytes(data[-8:-4], "little")
    if zlib.crc32(data[:footer_start]) != orjson.loads(data[footer_start:-8])["crc"]:
        raise ValueError(f"{os.path.basename(path)} is not as it was written")


def _read_meta(folder: Path) -> bytes:
    with _reporting_damage(folder):
        return (folder / META_FILE).read_bytes()


def _open(folder: Path) -> tantivy.Searcher:
    """Open a searcher. Tantivy locks a folder even to read, so a read-only one gets links to it."""
    if _can_write(folder / _LOCK_FILE):
        return tantivy.Index.open(str(folder)).searcher()
    try:
        parent = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
        scratch = tempfile.TemporaryDirectory(dir=parent)
    except OSError as error:
        raise BrowserError(f"Searching needs a folder to write a lock in: {error}.") from error
    with scratch as links:
        for path in folder.iterdir():
            if path.name != _LOCK_FILE:
                Path(links, path.name).symlink_to(path.absolute())
        return tantivy.Index.open(links).searcher()


def _can_write(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    except OSError:
        return False
    return True


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in Rust is no Exception, and its class cannot be imported.
        panicked = type(error).__name__ == "PanicException"
        if panicked or isinstance(error, OSError | ValueError | LookupError | TypeError):
            raise UnusableIndexError(f"The index is damaged: {folder}: {error}.") from error
        raise


_CHECKSUM: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}


class _Part(Struct, frozen=True):
    """A stretch of a vocabulary's file, unpacked."""

    size: int  # in the file
    checksum: int  # of those bytes
    text: bytes  # its words, each between two newlines


class Vocabulary:
    """A shard's distinct words of one kind, as plain text. Those of removed passages may stay.

    Tantivy finds a word by its start. For the middle of a word it has to walk its whole dictionary,
    which takes thirty times as long as a scan of this text.
    """

    def __init__(self, folder: Path, kind: str, earlier: "Vocabulary | None" = None) -> None:
        """Read the file. If it has only grown since `earlier` unpacked it, they share that part."""
        self._path = _path(folder, kind)
        try:
            packed = self._path.read_bytes()
        except FileNotFoundError as error:
            raise UnusableIndexError(f"The index is damaged: {self._path} is gone.") from error
        if not packed:
            raise UnusableIndexError(f"The index is damaged: {self._path} is empty.")
        self._lock = threading.Lock()
        self._parts: list[_Part] = []
        self._packed = packed  # the rest of the file, until it is unpacked too
        if earlier and earlier._parts:
            first = earlier._parts[0]
            if zlib.crc32(packed[: first.size]) == first.checksum:
                self._parts = [first]
                self._packed = packed[first.size :]

    @staticmethod
    def create(folder: Path, kind: str, batches: Iterable[list[str]] = ()) -> None:
        """Write a vocabulary of these words, in place of any earlier one."""
        compressor = zstd.ZstdCompressor(options=_CHECKSUM)
        pieces = [compressor.compress(b"\n")]
        for words in filter(None, batches):
            pieces.append(compressor.compress("\n".join(words).encode() + b"\n"))
        replace_file(str(_path(folder, kind)), [*pieces, compressor.flush()])

    @staticmethod
    def unpack_all(vocabularies: Sequence["Vocabulary"]) -> None:
        """Unpack these on two cores. That takes several times as long as scanning them."""
        packed = [vocabulary for vocabulary in vocabularies if vocabulary._packed]
        if not packed:
            return
        remaining = iter(packed)

        def unpack_remaining() -> None:
            for vocabulary in remaining:
                with suppress(UnusableIndexError):  # the scan raises it again
                    vocabulary._texts()

        helper = threading.Thread(target=unpack_remaining)
        helper.start()
        unpack_remaining()
        helper.join()

    def _texts(self) -> list[bytes]:
        with self._lock, self._reporting_damage():
            if packed := self._packed:
                text = zstd.decompress(packed)
                if self._parts:  # the part before has the newline that its first word follows
                    text = b"\n" + text
                self._parts.append(_Part(len(packed), zlib.crc32(packed), text))
                self._packed = b""
        return [part.text for part in self._parts]

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (zstd.ZstdError, EOFError) as error:
            raise UnusableIndexError(f"The index is damaged: {self._path}: {error}.") from error

    def containing(self, piece: str) -> Iterator[str]:
        """Yield the words that hold `piece`. A newline in it stands for a word's start or end."""
        wanted = piece.encode()
        for text in self._texts():
            position = text.find(wanted)
            while position >= 0:
                start = text.rfind(b"\n", 0, position + 1) + 1
                end = text.find(b"\n", start)
                yield text[start:end].decode()
                position = text.find(wanted, end)

    def non_ascii_letters(self) -> set[str]:
        return set().union(*map(non_ascii_letters, self._batches()))

    def lacking(self, words: set[bytes]) -> set[bytes]:
        """Return those of the words that are not in it."""
        new = set(words)
        for batch in self._batches():
            new.difference_update(batch.split())
        return new

    def _batches(self) -> Iterator[bytes]:
        """Yield the file's words, a megabyte at a time."""
        with self._reporting_damage(), zstd.ZstdFile(self._path) as stored:
            while batch := stored.read(2**20) + stored.readline():
                yield batch

    def add(self, new: set[bytes]) -> None:
        if new:
            added = zstd.compress(b"\n".join(sorted(new)) + b"\n", options=_CHECKSUM)
            replace_file(str(self._path), [self._path.read_bytes(), added])


def _path(folder: Path, kind: str) -> Path:
    return folder / f"{kind}.words"
