"""Writing passages into a shard: the catalogue's `TextIndex`, on tantivy."""

import os
import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import tantivy
from msgspec import Struct

from codex_browser.base import system
from codex_browser.base.errors import UnusableIndexError, UnwritableIndexError
from codex_browser.base.files import private_folder, replace_file
from codex_browser.model import Entry, Passage
from codex_browser.search import schema, tokenizer
from codex_browser.search.schema import KEY, NUMBER_BITS, PROSE, SCHEMA, Address
from codex_browser.search.shard import META_FILE, UNLISTED_FILE, Vocabulary, check_segments
from codex_browser.search.tokenizer import (
    KINDS,
    MAX_QUERY_CHARACTERS,
    searchable,
    spaced_words,
    without_base64,
)

# These two bound the memory that writing takes, whatever the text.
_HEAP_BYTES = 48_000_000
_DOCUMENT_CHARACTERS = 1_000_000
# Scanning, splitting and indexing push each other out of the processor's caches. They are a tenth
# faster when each has a batch to work through.
_BATCH_CHARACTERS = 1_000_000
_BATCH_DOCUMENTS = 100
# Above this much text, listing words from tantivy's dictionary is quicker than collecting them.
_COLLECTED_BYTES = 4 * 2**20
# Up to this many words, looking each up in tantivy is quicker than reading a whole vocabulary.
_FEW_WORDS = 10_000
_ASCII_INITIALS = string.digits + "_" + string.ascii_lowercase
_BREAK = re.compile(r"\W")


class TantivyIndex:
    @contextmanager
    def writing(self, folder: str) -> Iterator["Writer"]:
        writer = Writer(Path(private_folder(folder)))
        try:
            yield writer
        finally:
            writer.close()

    def check(self, folder: str) -> None:
        check_segments(Path(folder), thorough=True)

    def swap(self, draft: str, folder: str) -> None:
        old = set(os.listdir(private_folder(folder)))
        new = set(os.listdir(draft))
        # A reader starts from the list of segments, so that comes after the segments themselves.
        for name in sorted(new, key=lambda name: name == META_FILE):
            if not name.endswith(".lock"):
                system.replace(os.path.join(draft, name), os.path.join(folder, name))
        for name in old - new:
            if not name.endswith(".lock"):
                os.rename(os.path.join(folder, name), os.path.join(draft, name))


class _Queued(Struct, frozen=True):
    """A document whose texts are still to be split into words."""

    unit_id: int
    number: int
    document: tantivy.Document
    texts: dict[str, str]  # by kind


class Writer:
    """Writes one shard, and keeps its vocabularies up with it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = _open(folder)
        with self._translating_errors():
            self._writer = self._index.writer(_HEAP_BYTES, num_threads=1)
            self._searcher = self._index.searcher()
        self._new_keys: set[int] = set()  # which that searcher does not know
        self._batch: list[_Queued] = []
        self._batch_characters = 0
        self._text_bytes = 0
        self._collected: defaultdict[str, list[bytes]] = defaultdict(list)  # texts by kind
        self._letters: set[str] = set()  # those in the text that are not ASCII

    def put(self, unit_id: int, passage: Passage, entries: Sequence[Entry]) -> None:
        self._drop_from_batch(unit_id, range(passage.number, passage.number + 1))
        with self._translating_errors():
            for copied in (False, True):
                self._delete(Address(0, unit_id, copied, passage.number).key)
            self._new_keys.add(Address(0, unit_id, passage.copied, passage.number).key)
            for texts in _pieces(entries):
                self._queue(_Queued(unit_id, passage.number, _document(unit_id, passage), texts))

    def _delete(self, key: int) -> None:
        """Delete a passage if there is one. Tantivy holds a kilobyte for each delete."""
        if key in self._new_keys or self._searcher.doc_freq(KEY, key):
            self._writer.delete_documents_by_term(KEY, key)

    def _queue(self, queued: _Queued) -> None:
        self._batch.append(queued)
        self._batch_characters += sum(map(len, queued.texts.values()))
        if self._batch_characters >= _BATCH_CHARACTERS or len(self._batch) >= _BATCH_DOCUMENTS:
            self._write_batch()

    def _drop_from_batch(self, unit_id: int, numbers: range) -> None:
        """Drop passages that tantivy cannot delete, since it has not been given them yet."""
        self._batch = [
            queued
            for queued in self._batch
            if queued.unit_id != unit_id or queued.number not in numbers
        ]

    def _write_batch(self) -> None:
        for queued in self._batch:
            for kind, text in queued.texts.items():
                self._add_text(queued.document, kind, without_base64(text))
        for queued in self._batch:
            self._writer.add_document(queued.document)
        self._batch = []
        self._batch_characters = 0

    def _add_text(self, document: tantivy.Document, kind: str, text: str) -> None:
        words = spaced_words(text)
        document.add_text(kind, words.decode())
        for field, kinds in schema.STEMMED_KINDS.items():
            if kind in kinds:
                parts = tokenizer.parts(text).split()
                counts_repeats = field == PROSE
                document.add_text(field, tokenizer.stemmed(parts if counts_repeats else set(parts)))
        self._letters |= tokenizer.non_ascii_letters(words)
        self._text_bytes += len(words)
        if self._text_bytes <= _COLLECTED_BYTES:
            self._collected[kind].append(words)

    def remove(self, unit_id: int, first: int = 0) -> None:
        self._drop_from_batch(unit_id, range(first, 2**NUMBER_BITS))
        for copied in (False, True):
            least = Address(0, unit_id, copied, first).key
            most = Address(0, unit_id, copied, 2**NUMBER_BITS - 1).key
            self._writer.delete_documents_by_query(schema.range_query(KEY, least, most))

    def commit(self) -> None:
        with self._translating_errors():
            self._write_batch()
        unlisted = self._folder / UNLISTED_FILE
        if self._text_bytes <= _COLLECTED_BYTES and not unlisted.exists():
            # The words go first: one too many does no harm, but one too few is a miss.
            for kind, texts in self._collected.items():
                self._add_words(kind, {word for text in texts for word in text.split()})
            with self._translating_errors():
                self._writer.commit()
            return
        # After a kill, this file tells the next writer to list the words, and their letters.
        with suppress(FileNotFoundError):
            self._letters.update(unlisted.read_text("utf-8", "ignore"))
        replace_file(str(unlisted), "".join(self._letters).encode())
        with self._translating_errors():
            self._writer.commit()
            self._index.reload()
            for kind in KINDS:
                Vocabulary.create(self._folder, kind, self._dictionary(kind))
        unlisted.unlink()

    def _add_words(self, kind: str, words: set[bytes]) -> None:
        vocabulary = Vocabulary(self._folder, kind)
        if len(words) > _FEW_WORDS:
            vocabulary.add(vocabulary.lacking(words))
        else:
            vocabulary.add({w for w in words if not self._searcher.doc_freq(kind, w.decode())})

    def _dictionary(self, kind: str) -> Iterator[list[str]]:
        """Yield tantivy's words for each first letter. All at once would take too much memory."""
        searcher = self._index.searcher()
        letters = self._letters | Vocabulary(self._folder, kind).non_ascii_letters()
        for initial in [*_ASCII_INITIALS, *sorted(letters)]:
            yield sorted(word for word, _ in searcher.terms_with_prefix(kind, initial))

    def close(self) -> None:
        """Drop what was not committed, and release tantivy's lock."""
        with self._translating_errors():
            self._writer.wait_merging_threads()
        for path in self._folder.iterdir():
            if path.stat().st_mode & 0o077:
                path.chmod(0o600)
        with suppress(UnusableIndexError):  # whoever opens it next runs into the same
            check_segments(self._folder)  # now, so that no search has to

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # tantivy's only error, even for a full disk
            message = f"Cannot write the index in {self._folder}: {error}."
            raise UnwritableIndexError(message) from error


def _open(folder: Path) -> tantivy.Index:
    exists = (folder / META_FILE).exists()
    if exists:
        check_segments(folder)  # a merge would give damaged data a new checksum
    else:
        for kind in KINDS:
            Vocabulary.create(folder, kind)
    try:
        return tantivy.Index(SCHEMA, str(folder))
    except ValueError as error:
        failure = UnusableIndexError if exists else UnwritableIndexError
        raise failure(f"Cannot open the index in {folder}: {error}.") from error


def _document(unit_id: int, passage: Passage) -> tantivy.Document:
    document = tantivy.Document()
    document.add_integer(KEY, Address(0, unit_id, passage.copied, passage.number).key)
    if times := [int(time) for time in (passage.started_at, passage.ended_at) if time]:
        document.add_integer(schema.STARTED, min(times))
        document.add_integer(schema.ENDED, max(times))
    document.add_text(schema.COMMITS, " ".join(passage.commits))
    return document


def _pieces(entries: Sequence[Entry]) -> Iterator[dict[str, str]]:
    """Yield a passage's text by kind. A huge one comes in pieces that overlap by a whole query."""
    by_kind = defaultdict(list)
    for entry in entries:
        for kind, text in searchable(entry):
            by_kind[kind].append(text)
    texts = {kind: "\n".join(parts) for kind, parts in by_kind.items()}
    longest = max(map(len, texts.values()), default=0)
    for start in range(0, longest + 1, _DOCUMENT_CHARACTERS):
        end = start + _DOCUMENT_CHARACTERS + MAX_QUERY_CHARACTERS
        yield {kind: text[_cut(text, start) : _cut(text, end)] for kind, text in texts.items()}


def _cut(text: str, position: int) -> int:
    """Return the first break between words from `position` on, if there is one nearby."""
    match = _BREAK.search(text, position, position + MAX_QUERY_CHARACTERS) if position else None
    return match.start() if match else position
