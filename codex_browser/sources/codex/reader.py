"""Reading rollouts as units, and putting a session's turns in order across its files."""

import re
import unicodedata
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import BinaryIO, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.model import Entry, Home, Passage, Session, Turn, Unit
from codex_browser.sources.codex.rollout.files import (
    copy_problem,
    differing_copy,
    inode_of,
    is_archived,
    is_compressed,
    is_named_by_codex,
    rollout_key,
    thread_in_name,
)
from codex_browser.sources.codex.rollout.records import (
    PROMPTS,
    REVIEW_STARTS,
    Header,
    is_rollout,
    read_header,
    read_records,
)
from codex_browser.sources.codex.rollout.scanner import scan
from codex_browser.sources.codex.rollout.translator import (
    RolloutTranslator,
    first_prompt,
    locator_of,
    locator_values,
    replay,
)
from codex_browser.sources.codex.state import thread_row
from codex_browser.sources.jsonl import checksum_of_ends, open_jsonl, stretches
from codex_browser.sources.protocol import (
    CACHED_UNITS,
    LONG_UNIT,
    OPEN_TURNS,
    Arrangement,
    Finder,
    OnPassage,
    Outline,
    Reader,
)

_FINGERPRINT_BYTES = 2**16
# White space, escaped or not; or the JSON between the words of a command that is kept as a list.
_GAP = rb'(?:\s|\\+[nrtf]|\\*",\s*\\*")++'
_ASCII = bytes(range(128))
_ESCAPE = re.compile(rb"\\u([0-9a-fA-F]{4})")
_QUOTING = rb"""[\\"'`]"""
_PROSE_TYPE = re.compile(
    rb'"type": ?"(?:user_message|agent_message|(?:entered|exited)_review_mode'
    rb'|UserMessage|AgentMessage|(?:Entered|Exited)ReviewMode|Plan)"'
)
_TYPE_WITHIN_BYTES = 400  # of a line's start, after the ids of an item's thread and turn


class Notes(NamedTuple):
    header: Header
    preview: str = ""  # its first prompt, to show until it is read
    fingerprint: int = 0


def notes_of(outline: Outline) -> Notes:
    header, preview, fingerprint = outline.notes
    return Notes(Header._make(header), preview, fingerprint)


class Rollout(Struct, frozen=True):
    unit: Unit
    header: Header
    passages: Sequence[Passage]


class History(Struct, frozen=True):
    turns: list[Turn]
    problem: str | None


class Head(Struct, frozen=True):
    """A file's first passages, up to the end of a turn, and the turns that they make."""

    passages: Sequence[Passage] = ()
    turns: Sequence[Turn] = ()


# The heads of the last few long files stay in memory by path, so that an append arranges the rest.
_heads: OrderedDict[str, Head] = OrderedDict()


class CodexReader(Reader):
    def __init__(self, home: Home) -> None:
        self.home = home

    def peek(self, unit: Unit) -> Outline:
        try:
            with open_jsonl(unit.path) as stream:
                if not is_rollout(stream, unit.path):
                    return _unknown_format(unit)
                notes = Notes(read_header(stream, unit.path), first_prompt(stream))
        except OSError:  # scanning it fails again, and records why
            notes = Notes(Header(thread_in_name(unit.path)))
        return Outline(unit, notes.header.id, notes, needs=_needs(notes.header))

    def scan(self, unit: Unit, earlier: Outline | None, on_passage: OnPassage) -> Outline:
        with open_jsonl(unit.path) as stream:
            if not is_rollout(stream, unit.path):
                return _unknown_format(unit)
            header = read_header(stream, unit.path)
            passages: list[Passage] = []
            # A header differs from before if the file was only just being created then.
            same_header = earlier and header == notes_of(earlier).header
            if earlier and same_header and _only_grew(stream, unit, earlier):
                passages = list(earlier.passages)
            started_over = bool(earlier) and not passages
            for passage, entries in scan(stream, header, passages):
                on_passage(passage, entries)
            fingerprint = _fingerprint(stream, unit, passages[-1]) if passages else 0
        notes = Notes(header, fingerprint=fingerprint)
        outline = Outline(unit, header.id, notes, passages, complete=True, needs=_needs(header))
        return replace(outline, started_over=started_over)

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        files = sorted(map(_rollout, own), key=_age)
        by_key = {file.unit.key: file for file in files}
        current = files[-1]
        if len(files) > 1:  # after a revert, only Codex's database says which one it resumes
            chosen = thread_row(self.home, current.header.id).get("rollout_path")
            current = by_key.get(rollout_key(str(chosen)), current)

        def find_base(key: str) -> Rollout | None:
            return by_key.get(key) or next(map(_rollout, find(key)), None)

        history = _history(files, current, find_base)
        complete = all(outline.complete for outline in own)
        session = _session_of(self.home.path, files, history, complete)
        if preview := notes_of(own[0]).preview:
            session = session._replace(title=session.title or preview)
        return Arrangement(session, history.turns)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        with open_jsonl(unit.path) as stream:
            for passage in passages:
                yield replay(stream, passage).entries()

    def skim(self, unit: Unit, passages: Sequence[Passage], words: Sequence[str]) -> list[Passage]:
        with open_jsonl(unit.path) as stream:
            return [passage for passage in passages if _may_hold(stream, passage, words)]

    def prose(self, unit: Unit, first: int = 0) -> Iterator[list[Entry]]:
        for lines in stretches(unit.path, first, _may_hold_prose):
            translators: list[RolloutTranslator] = []
            for record in read_records(lines):
                is_request = record.kind in PROMPTS or record.kind in REVIEW_STARTS
                if not translators or (is_request and not translators[-1].reviewing):
                    translators.append(RolloutTranslator(Passage(0, None, 0), continues=False))
                translators[-1].add(record)
            yield [entry for translator in translators for entry in translator.entries()]


def _may_hold_prose(line: bytes) -> bool:
    is_bare_message = line.startswith(b'{"type":"message"')  # from the oldest versions
    return is_bare_message or bool(_PROSE_TYPE.search(line, 0, _TYPE_WITHIN_BYTES))


def _unknown_format(unit: Unit) -> Outline:
    return Outline(unit, None, problem=f"{unit.path}: not a Codex session, so it is left out")


def _rollout(outline: Outline) -> Rollout:
    return Rollout(outline.unit, notes_of(outline).header, outline.passages)


def _age(file: Rollout) -> tuple[float, str]:
    return file.header.created_at or 0, file.unit.key


def _needs(header: Header) -> list[str]:
    return [header.base] if header.base else []


def _only_grew(stream: BinaryIO, unit: Unit, earlier: Outline) -> bool:
    """Return True if a file was only moved or appended to since an earlier scan."""
    old = earlier.unit
    same_file = inode_of(unit) == inode_of(old) and is_compressed(unit) == is_compressed(old)
    if not same_file or not earlier.passages:
        return False
    if unit.size == old.size:
        return unit.path != old.path or unit.modified == old.modified
    if unit.size < old.size or is_compressed(unit):
        return False
    return _fingerprint(stream, unit, earlier.passages[-1]) == notes_of(earlier).fingerprint


def _fingerprint(stream: BinaryIO, unit: Unit, last: Passage) -> int:
    if is_compressed(unit):  # it never grows, and going back in it is slow
        return 0
    return checksum_of_ends(stream, locator_of(last).end, _FINGERPRINT_BYTES)


def _may_hold(stream: BinaryIO, passage: Passage, words: Sequence[str]) -> bool:
    """Return True if a passage's bytes may hold these lower-case words in a row.

    This is twenty times as fast as parsing them, however often their JSON was nested.
    """
    raw = b""
    for start, end in locator_of(passage).ranges:
        stream.seek(start)
        raw += stream.read(end - start)
    unusual = {chr(int(code, 16)) for code in _ESCAPE.findall(raw)}
    if not raw.isascii():
        unusual.update(raw.translate(None, _ASCII).decode(errors="replace"))
    if unusual and (not "".join(words).isascii() or any(map(may_hide_ascii, unusual))):
        return True
    return bool(re.search(_GAP.join(map(_pattern, words)), raw.lower()))


def may_hide_ascii(character: str) -> bool:
    """Return True for an accent, a colour code and the like, but not for ✓ or another script."""
    for part in unicodedata.normalize("NFKD", character):
        is_latin = part.isascii() or "LATIN" in unicodedata.name(part, "")
        if is_latin:
            return True
    return unicodedata.category(character)[0] not in "LS"


def _pattern(word: str) -> bytes:
    pieces = re.split(_QUOTING + b"+", word.encode())
    return (_QUOTING + b"*").join(map(re.escape, pieces))


# Turns across reverts, rollbacks and a fork's source


def _history(
    own: Sequence[Rollout], current: Rollout, find: Callable[[str], Rollout | None]
) -> History:
    """Return a session's turns. `own` has its files, oldest first, and Codex resumes `current`."""
    if len(own) == 1 and not current.header.base and len(current.passages) >= LONG_UNIT:
        return History(_turns_of_long_file(current), None)
    originals = _originals(own)
    chain, problem = _chain(originals.get(current.unit.key, current), find)
    cuts = {file.unit.key: cut for file, cut in chain}
    own_keys = {file.unit.key for file in own}
    turns: list[Turn] = []
    for file, cut in reversed(chain):
        if file.unit.key not in own_keys:
            _add_turns(turns, file.unit, list(_passages_up_to(file, cut)), None, inherited=True)
    for file in own:
        original = originals.get(file.unit.key)
        if original is None:
            _add_turns(turns, file.unit, file.passages, cuts.get(file.unit.key, 0), inherited=False)
        elif (copied := _prompts(file)) != _prompts(original)[: len(copied)]:
            problem = problem or copy_problem(file.unit.path, original.unit.path)
    return History(turns, problem)


def _turns_of_long_file(file: Rollout) -> list[Turn]:
    """Return the turns of a file that is a whole history, going on from its head if that holds."""
    passages = file.passages
    head = _heads.pop(file.unit.path, Head())
    start = len(head.passages)
    end = bisect_left(passages, passages[-1].turn - OPEN_TURNS + 1, key=attrgetter("turn"))
    if start > end or passages[start].continues or passages[:start] != head.passages:
        head = Head()
        start = 0
    turns = list(head.turns)
    _add_turns(turns, file.unit, passages[start:end], None, inherited=False)
    _heads[file.unit.path] = Head(passages[:end], list(turns))
    if len(_heads) > CACHED_UNITS:
        _heads.popitem(last=False)
    _add_turns(turns, file.unit, passages[end:], None, inherited=False)
    return turns


def _originals(own: Sequence[Rollout]) -> dict[str, Rollout]:
    """Map each copy that was renamed, and so is told by its header, to the fullest of its kind."""
    originals: dict[str, Rollout] = {}
    for renamed in (file for file in own if not is_named_by_codex(file.unit.path)):
        copies = [file for file in own if file.header == renamed.header]
        fullest = max(copies, key=_fullness)
        originals |= {copy.unit.key: fullest for copy in copies if copy is not fullest}
    return originals


def _fullness(file: Rollout) -> tuple[int, bool]:
    end = locator_of(file.passages[-1]).end if file.passages else 0
    return end, is_named_by_codex(file.unit.path)


def _prompts(file: Rollout) -> list[tuple[int, str]]:
    prompted = (passage for passage in file.passages if passage.prompted)
    return [(locator_of(passage).start, passage.headline) for passage in prompted]


def _chain(
    file: Rollout, find: Callable[[str], Rollout | None]
) -> tuple[list[tuple[Rollout, int | None]], str | None]:
    """Return the files that a history runs through, newest first, with where it leaves each."""
    chain: list[tuple[Rollout, int | None]] = [(file, None)]
    while key := file.header.base:
        if any(link.unit.key == key for link, _ in chain):
            return chain, f"Its history runs in a circle through {key}."
        if (base := find(key)) is None:
            return chain, f"Its earlier turns were in {key}, which is gone."
        chain.append((base, file.header.base_end))
        file = base
    return chain, None


def _passages_up_to(file: Rollout, cut: int | None) -> Iterator[Passage]:
    """Yield the passages before an offset. A fork's source may have gone on, even within a turn."""
    for passage in file.passages:
        locator = locator_of(passage)
        if cut is None or locator.end <= cut:
            yield passage
        elif locator.opened < cut:
            ranges = [(start, min(end, cut)) for start, end in locator.ranges if start < cut]
            part = passage._replace(locator=locator._replace(ranges=ranges, end=cut))
            # If it has moved meanwhile, the next update comes back here.
            with suppress(OSError), open_jsonl(file.unit.path) as stream:
                part, _ = replay(stream, part).finish(part)
            yield part


def _add_turns(
    turns: list[Turn], unit: Unit, passages: Sequence[Passage], cut: int | None, inherited: bool
) -> None:
    """Add a file's turns. Those that begin at or after `cut` were undone."""
    has_rollbacks = any(locator_values(passages, "rolled_back"))
    for number, group in groupby(passages, key=attrgetter("turn")):
        parts = list(group)
        if number:
            undone = cut is not None and locator_of(parts[0]).opened >= cut
            turns.append(Turn(len(turns) + 1, unit, parts, inherited or parts[0].copied, undone))
        if has_rollbacks and (count := sum(locator_values(parts, "rolled_back"))):
            _roll_back(turns, count)


def _roll_back(turns: list[Turn], count: int) -> None:
    """Undo the last turns. Codex counts prompts, so a compaction or a `!command` goes with one."""
    for position in reversed(range(len(turns))):
        if count > 0 and not turns[position].undone:
            turns[position] = turns[position]._replace(undone=True)
            if has_request(turns[position]):
                count -= 1


def has_request(turn: Turn) -> bool:
    """Return True if a turn has a message in the user's role, which makes it a turn to Codex."""
    return locator_of(turn.passages[0]).has_request


# The session's row in the list


def _session_of(home: str, own: Sequence[Rollout], history: History, complete: bool) -> Session:
    header = own[0].header
    units = [file.unit for file in own]
    live = [turn for turn in history.turns if not turn.undone]
    passages = [passage for file in own for passage in file.passages]
    modified = max(unit.modified for unit in units)
    written = list(filter(None, locator_values(passages, "written_at")))
    latest = passages[-1] if passages else None
    model = latest.model if latest else None
    if live and not model:
        model = live[-1].passages[-1].model
    cwd = latest.cwd if latest and not latest.copied else None
    reading = _last_reading(history.turns) if complete else None
    prompted = any(turn.headline and not turn.inherited for turn in live)
    return Session(
        id=header.id,
        title=f"Subagent {header.agent}" if header.agent and not prompted else "",
        name=_last_name(header.id, passages),
        created_at=header.created_at or modified,
        # Not the file's time if it can be helped: copying and unarchiving both change that.
        updated_at=max(written) if written and complete else modified,
        files=[unit.path for unit in units],
        bytes=sum(unit.size for unit in units),
        cwd=cwd or header.cwd,
        remote=header.remote,
        branch=header.branch,
        commit=header.commit,
        model=model,
        provider=header.provider,
        source=header.source,
        forked_from=header.forked_from,
        parent=header.parent,
        context_tokens=reading.tokens if reading else None,
        context_window=reading.window if reading else None,
        resumable=not header.bare,
        problem=history.problem or _differing_copy_problem(units),
        archived=is_archived(home, units[-1].path),
    )


def _last_name(session_id: str, passages: Sequence[Passage]) -> str | None:
    for renamed in reversed(locator_values(passages, "renamed")):
        # A fork that copies its source's records has that session's names among them.
        if renamed and renamed[0] in (session_id, ""):
            return renamed[1] or None
    return None


def _differing_copy_problem(units: Sequence[Unit]) -> str | None:
    for unit in units:
        if copy := differing_copy(unit):
            return copy_problem(copy, unit.path)
    return None


def _last_reading(turns: Sequence[Turn]) -> Passage | None:
    """Return the count that a resume starts from. A rollback writes one after what it drops."""
    for turn in reversed(turns):
        reading: Passage | None = turn.gauge_reading
        if reading and (not turn.undone or locator_of(turn.passages[-1]).rolled_back):
            return reading
    return None
