"""Messages into passages. A passage is cut only where the next needs nothing of it to be read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import orjson

from codex_browser.base.display import size
from codex_browser.model import Entry, Message, Notice, Passage, Role, TurnStatus, Usage, by_rate
from codex_browser.sources.opencode.calls import tool_call, was_refused
from codex_browser.sources.opencode.stored import (
    Header,
    StoredMessage,
    StoredSession,
    error_text,
    fingerprint,
)
from codex_browser.sources.passages import describe
from codex_browser.sources.records import PASSAGE_BYTES, Json, integer, mapping, text

_EXCERPT_BYTES = 2000
_USER_SHELL = "The following tool was executed by the user"
_WITHOUT_TEXT = ("step-start", "step-finish", "patch", "snapshot", "retry", "agent")


class Locator(NamedTuple):
    messages: Sequence[str]
    fingerprint: str  # of their stamps
    size: int
    provider: str | None
    # Snapshots of the working tree. The last is unknown if a step was cut short in a tool.
    first_tree: str | None
    last_tree: str | None
    folder: str  # the one that they keep up to date, within the repository
    second_engine: bool


def locator_of(passage: Passage) -> Locator:
    return Locator(*passage.locator)


def stamp_of(messages: Iterable[str], stamps: Mapping[str, object]) -> str:
    return fingerprint((each, stamps.get(each)) for each in messages)


class Builder:
    """One passage, a message at a time."""

    def __init__(self, home: str, header: Header) -> None:
        self.entries: list[Entry] = []
        self._home, self._header = home, header
        self._messages: list[str] = []
        self._times: list[float] = []
        self._usage: list[Usage] = []
        self._contexts: list[int] = []
        self._size = self._output_size = self._skipped = 0
        self._status: TurnStatus | None = None
        self._cwd, self._folder = header.directory, ""
        self._model: str | None = None
        self._provider: str | None = None
        self._first_tree: str | None = None
        self._last_tree: str | None = None
        self._compaction: Json = {}  # the request that the next reply answers
        self._copied = self._user_shell = self._after_step = self._second_engine = False
        self._replay_due = False  # a prompt that overflowed is stored again after the summary

    def ends_turn_before(self, message: StoredMessage) -> bool:
        if not self._messages or not message.from_user:
            return False
        if message.info and self._is_copied(message) != self._copied:
            return True
        return not self._replay_due and any(map(_opens_turn, message.parts))

    def is_full_before(self, message: StoredMessage) -> bool:
        full = max(self._size, self._output_size) >= PASSAGE_BYTES
        return full and self._after_step and message.info.get("role") == "assistant"

    def _is_copied(self, message: StoredMessage) -> bool:
        """A fork's copies keep their times, and nothing else marks them."""
        created = message.time("created")
        return created is not None and created < self._header.created_at

    def add(self, message: StoredMessage) -> None:
        if not self._messages:
            self._copied = self._is_copied(message)
        self._messages.append(message.id)
        self._size += message.size
        self._second_engine = "second_engine" in message.info
        self._times += filter(None, [message.time("created"), message.time("completed")])
        if not message.info:
            self._add_damaged()
        if message.from_user:
            self._add_request(message)
        else:
            self._add_reply(message)

    def _add_request(self, message: StoredMessage) -> None:
        moment, model = message.time("created"), mapping(message.info.get("model"))
        self._note_model(model)
        typed = [_typed(part) for part in message.parts]
        images = [_image(part) for part in message.parts if _is_image(part)]
        if (any(typed) or images) and not self._replay_due:
            prompt = "\n\n".join(filter(None, typed))
            self.entries.append(Message("prompt", prompt, moment, images))
        self._user_shell = any(map(_is_user_shell, message.parts))
        self._compaction, self._replay_due, self._after_step = {}, False, False
        for part, said in zip(message.parts, typed, strict=True):
            if part.get("type") == "compaction":
                self._compaction = part
            elif not (said or _is_user_shell(part)):
                self._add_part(part, "context", moment)

    def _add_reply(self, message: StoredMessage) -> None:
        info, moment = message.info, message.time("created")
        place = mapping(info.get("path"))
        if cwd := text(place.get("cwd")):
            self._cwd, self._folder = cwd, _below(cwd, text(place.get("root")))
        summary = info.get("summary") is True
        status = _status(message)
        if not summary:
            self._note_model(info)
            for part in message.parts:
                self._add_part(part, "answer", moment)
        elif status == "completed":
            texts = [text(p.get("text")) for p in message.parts if p.get("type") == "text"]
            self.entries.append(Notice("compaction", "\n\n".join(texts), moment))
        if status == "interrupted":
            self.entries.append(Notice("interrupted", time=moment))
        elif status == "failed":
            self.entries.append(Notice("error", error_text(info["error"]), moment))
        # A compaction that the person asked for comes after the turn, and is no part of its fate.
        if info.get("role") == "assistant" and (not summary or self._compaction.get("auto")):
            self._status = status
        self._count_tokens(info)
        self._after_step = not summary
        overflowed = bool(self._compaction.get("overflow"))
        self._replay_due = summary and overflowed and status == "completed"

    def _add_part(self, part: Json, role: Role, moment: float | None) -> None:
        kind = part.get("type")
        if not part:
            self._add_damaged()
        elif kind in ("text", "reasoning"):
            if kind == "reasoning":
                role = "reasoning"
            elif _is_injected(part):
                role = "context"
            if said := text(part.get("text")).strip():
                self.entries.append(Message(role, said, moment))
        elif kind == "tool":
            call = tool_call(part, self._home, self._cwd, self._user_shell)
            self.entries.append(call)
            self._output_size += len(call.output)
            self._last_tree = None
        elif kind in ("step-start", "step-finish"):
            self._last_tree = text(part.get("snapshot")) or None
            self._first_tree = self._first_tree or self._last_tree
        elif kind != "file" and kind not in _WITHOUT_TEXT:
            excerpt = orjson.dumps(part)[:_EXCERPT_BYTES].decode(errors="ignore")
            self.entries.append(Notice("unknown", f"{text(kind)}\n{excerpt}", moment))

    def _add_damaged(self) -> None:
        self._skipped += 1
        self.entries.append(Notice("damaged"))

    def _note_model(self, fields: Json) -> None:
        if model := text(fields.get("modelID")):
            self._model, self._provider = model, text(fields.get("providerID")) or None

    def _count_tokens(self, info: Json) -> None:
        tokens = mapping(info.get("tokens"))
        counts = tokens | mapping(tokens.get("cache"))
        fresh, read, written, output, reasoning, total = (
            integer(counts.get(name)) or 0
            for name in ("input", "read", "write", "output", "reasoning", "total")
        )
        given = fresh + read + written
        # Older versions count reasoning within the output, and the oldest have no total to tell by.
        if total > given + output or (self._second_engine and not total):
            output += reasoning
        if given or output:
            # A cost of nothing stands for a model whose price OpenCode does not know.
            cost = info.get("cost")
            priced = float(cost) if isinstance(cost, int | float) and cost > 0 else None
            model = text(info.get("modelID")) or None
            self._usage.append(Usage(model, given, read, output, written, priced))
        if output:
            self._contexts.append(total or given + output)

    def finish(self, start: Passage, stamps: Mapping[str, object], overtaken: bool) -> Passage:
        """`start` says where it stands. It is `overtaken` if a later turn follows."""
        locator = Locator(
            self._messages, stamp_of(self._messages, stamps), self._size, self._provider,
            self._first_tree, self._last_tree, self._folder, self._second_engine,
        )  # fmt: skip
        passage = Passage(
            start.number,
            list(locator),
            start.turn,
            start.continues,
            turn_id=None if start.continues else self._messages[0],
            status=self._status or ("completed" if overtaken or self._compaction else "unfinished"),
            copied=self._copied,
            started_at=min(self._times, default=None),
            ended_at=max(self._times, default=None),
            cwd=self._cwd or None,
            model=self._model,
            tokens=self._contexts[-1] if self._contexts else None,
            peak_tokens=max(self._contexts, default=0),
            usage=by_rate(self._usage),
            skipped=self._skipped,
        )
        return describe(passage, self.entries)


def build_passages(
    home: str, session: StoredSession, stamps: Mapping[str, object], start: Passage
) -> Iterator[tuple[Passage, list[Entry]]]:
    """Of the messages in `stamps`. The first takes the place of `start`."""
    builder = None
    for message in filter(None, map(session.message, stamps)):
        if builder:
            new_turn = builder.ends_turn_before(message)
            if new_turn or builder.is_full_before(message):
                yield builder.finish(start, stamps, new_turn), builder.entries
                turn = start.turn + 1 if new_turn else start.turn
                start = Passage(start.number + 1, None, turn, continues=not new_turn)
                builder = None
        builder = builder or Builder(home, session.header)
        builder.add(message)
    if builder:
        yield builder.finish(start, stamps, overtaken=False), builder.entries


def read_entries(home: str, session: StoredSession, passage: Passage) -> list[Entry]:
    builder = Builder(home, session.header)
    for message in filter(None, map(session.message, locator_of(passage).messages)):
        builder.add(message)
    return builder.entries


def _below(cwd: str, root: str) -> str:
    cwd, root = cwd.replace("\\", "/"), root.replace("\\", "/")
    return cwd.removeprefix(f"{root}/") if root and cwd.startswith(f"{root}/") else ""


def _status(reply: StoredMessage) -> TurnStatus:
    if error := reply.info.get("error"):
        return "interrupted" if mapping(error).get("name") == "MessageAbortedError" else "failed"
    if not reply.time("completed"):
        return "unfinished"
    return "interrupted" if any(map(was_refused, reply.parts)) else "completed"


def _is_injected(part: Json) -> bool:
    return bool(part.get("synthetic") or part.get("ignored"))


def _typed(part: Json) -> str:
    """What the person wrote. A command that runs in a subagent has only its `subtask` part."""
    if part.get("type") == "subtask":
        return text(part.get("prompt")).strip()
    return (
        text(part.get("text")).strip()
        if part.get("type") == "text" and not _is_injected(part)
        else ""
    )


def _is_user_shell(part: Json) -> bool:
    return _is_injected(part) and part.get("text") == _USER_SHELL


def _is_image(part: Json) -> bool:
    """Or a PDF. An attached text file comes with its contents, as injected text."""
    mime = text(part.get("mime"))
    return part.get("type") == "file" and mime.startswith(("image/", "application/pdf"))


def _image(part: Json) -> str:
    return f"{part['mime']}, {size(part['bytes'])}" if part.get("bytes") else str(part["mime"])


def _opens_turn(part: Json) -> bool:
    return bool(_typed(part)) or _is_image(part) or _is_user_shell(part)
