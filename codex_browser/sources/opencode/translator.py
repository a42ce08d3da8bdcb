"""What OpenCode's messages mean: those of parts in version 1, and the typed ones of version 2."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import orjson
from msgspec import Struct

from codex_browser.base.display import size
from codex_browser.model import Role, TurnStatus, Usage
from codex_browser.sources.json_values import (
    Json,
    image_placeholder,
    integer,
    mapping,
    objects,
    seconds,
    sequence,
    text,
)
from codex_browser.sources.logs import SessionInfo, Translator
from codex_browser.sources.opencode.storage_layout import Header
from codex_browser.sources.opencode.tool_calls import (
    call_with_result,
    error_text,
    nested_calls,
    state_of_content,
    user_command,
    was_refused,
)
from codex_browser.sources.passages import PassageBuilder

_EXCERPT_BYTES = 2000
_USER_SHELL = "The following tool was executed by the user"
_SUBAGENT_PREFACE = "You are a subagent spawned by another session.\n"
_TASK_RESULT = '<task id="'  # how version 1 begins the report of a subagent in the background
_LOST_ATTACHMENT = re.compile(r"^\[Attachment unavailable after migration: .*\]$", re.MULTILINE)
_PARTS_WITHOUT_TEXT = ("file", "patch", "snapshot", "retry", "agent")
_OUTCOMES: dict[str, TurnStatus] = {"failed": "failed", "interrupted": "interrupted"}


class Facts(NamedTuple):
    """What is stored with each passage."""

    messages: Sequence[str]  # their ids
    # Snapshots of the working tree. The last is unknown if a step was cut short in a tool.
    first_tree: str | None
    last_tree: str | None
    folder: str  # the one that the snapshots keep up to date, within the repository


class Surroundings(Struct, frozen=True):
    """What a translator needs to know besides its messages."""

    home: str
    header: Header
    is_last: Callable[[str], bool]  # whether a message is the session's last
    window: Callable[[str | None, str | None], int | None]  # of a provider's model


class MessageTranslator(Translator):
    """What both versions have in common."""

    def __init__(
        self, info: SessionInfo, out: PassageBuilder, turn: int, around: Surroundings
    ) -> None:
        super().__init__(info, out, turn)
        out.cwd = out.cwd or around.header.directory or None
        self._around = around
        self._messages: list[str] = []
        self._first_tree: str | None = None
        self._last_tree: str | None = None
        self._folder = ""
        self._awaits_reply = False
        self._user_shell = False  # the next tool is a command that the person typed
        self._after_step = False

    @abstractmethod
    def _add_message(self, message: Json) -> None: ...

    def translate(self, record: Json) -> None:
        if not self._messages:
            self.out.turn_id = record["id"]
            self.out.copied = self._is_copied(record)
        self._messages.append(record["id"])
        self.out.time = _time(record, "created")
        if record["damaged"]:
            self.out.damaged()
        self._add_message(record)

    def look_up(self, ends_turn: bool) -> Any:
        out = self.out
        if out.model:
            out.window = self._around.window(out.provider, out.model)
        if self._awaits_reply:  # a prompt that is sent meanwhile takes the turn over
            out.status = "unfinished" if self._around.is_last(self._messages[-1]) else "completed"
        return Facts(self._messages, self._first_tree, self._last_tree, self._folder)

    def _is_copied(self, message: Json) -> bool:
        """Return True if a fork inherited it. Copies keep their times, and have no other mark."""
        created = _time(message, "created")
        return created is not None and created < self._around.header.created_at

    def _note_work(self, message: Json) -> None:
        self.out.work_at(_time(message, "completed"))
        self.out.work_at(_time(message, "created"))

    def _note_model(self, model: object, provider: object) -> None:
        if text(model):
            self.out.model = text(model)
            self.out.provider = text(provider) or None

    def _note_tree(self, tree: object) -> None:
        self._last_tree = text(tree) or None
        self._first_tree = self._first_tree or self._last_tree

    def _add_tool(self, name: object, state: Json) -> None:
        call = call_with_result(text(name), state, self._around.home, self.out.cwd)
        if self._user_shell:
            call = call._replace(by_user=True)
        for made in (call, *nested_calls(state)):
            self.out.call("", made)
        self.out.open_calls.clear()  # no later record has its result
        self._last_tree = None

    def _add_unknown(self, record: Json) -> None:
        excerpt = orjson.dumps(record)[:_EXCERPT_BYTES].decode(errors="ignore")
        self.out.notice("unknown", f"{text(record.get('type'))}\n{excerpt}")

    def _end_reply(self, reply: Json, tools: Sequence[Json]) -> TurnStatus:
        """Return how a reply ended, and add a notice if it ended badly."""
        error = reply.get("error")
        kind = mapping(error).get("name") or mapping(error).get("type")
        if error and kind not in ("MessageAbortedError", "aborted"):
            self.out.notice("error", error_text(error))
            return "failed"
        if not error and not _time(reply, "completed"):
            return "unfinished"
        if error or any(map(was_refused, tools)):
            self.out.notice("interrupted")
            return "interrupted"
        return "completed"

    def _count(self, reply: Json, model: object, provider: object, is_typed: bool) -> int | None:
        """Count a reply's request. Return the tokens in the context, if it got as far as that."""
        tokens = mapping(reply.get("tokens"))
        cache = mapping(tokens.get("cache"))
        cached = integer(cache.get("read")) or 0
        written = integer(cache.get("write")) or 0
        given = (integer(tokens.get("input")) or 0) + cached + written
        output = integer(tokens.get("output")) or 0
        total = integer(tokens.get("total")) or 0
        # Older versions count reasoning within the output, and the oldest have no total to tell by.
        if total > given + output or (is_typed and not total):
            output += integer(tokens.get("reasoning")) or 0
        cost = reply.get("cost")
        usage = Usage(
            model=text(model) or None,
            input=given,
            cached=cached,
            output=output,
            cache_written=written,
            # A cost of nothing stands for a model whose price OpenCode does not know.
            cost=float(cost) if isinstance(cost, int | float) and cost > 0 else None,
            provider=text(provider) or None,
            request=reply["id"],
        )
        self.out.count(usage)
        return (total or given + output) if output else None


class Version1Translator(MessageTranslator):
    """A message is the user's or the assistant's, and has parts."""

    _compaction: Json | None = None  # the request that the next reply answers
    _replay_due = False  # a prompt that overflowed is stored again after the summary
    _has_status = False
    _is_idle = False

    def starts_turn(self, record: Json) -> bool:
        if not self.turn:
            return True
        if not _is_from_user(record):
            return False
        if not record["damaged"] and self._is_copied(record) != self.out.copied:
            return True
        if self._replay_due:
            return False
        parts = record["parts"]
        return any(map(_is_request, parts)) or (self._is_idle and any(map(_is_task_result, parts)))

    def starts_reply(self, record: Json) -> bool:
        return self._after_step and record.get("role") == "assistant"

    def _add_message(self, message: Json) -> None:
        self._note_work(message)
        if _is_from_user(message):
            self._add_request(message)
        else:
            self._add_reply(message)

    def _add_request(self, message: Json) -> None:
        model = mapping(message.get("model"))
        self._note_model(model.get("modelID"), model.get("providerID"))
        parts = message["parts"]
        if not self._replay_due:
            prompt = "\n\n".join(filter(None, map(_typed_text, parts)))
            self.out.say("prompt", prompt, [_image(part) for part in parts if _is_image(part)])
        self._user_shell = any(map(_is_user_shell, parts))
        self._compaction = None
        self._replay_due = False
        self._after_step = False
        self._is_idle = False
        for part in parts:
            if part.get("type") == "compaction":
                self._compaction = part
            elif not (_typed_text(part) or _is_user_shell(part)):
                self._add_part(part, "context")
        if not self._has_status:
            self._awaits_reply = not self._compaction
            self.out.status = "completed"

    def _add_reply(self, message: Json) -> None:
        out = self.out
        parts = message["parts"]
        place = mapping(message.get("path"))
        if cwd := text(place.get("cwd")):
            out.cwd = cwd
            self._folder = _below(cwd, text(place.get("root")))
        is_summary = message.get("summary") is True
        if not is_summary:
            self._note_model(message.get("modelID"), message.get("providerID"))
            for part in parts:
                self._add_part(part, "answer")
        status = self._end_reply(message, [mapping(part.get("state")) for part in parts])
        compaction = self._compaction or {}
        if is_summary and status == "completed":
            texts = [text(part.get("text")) for part in parts if part.get("type") == "text"]
            out.notice("compaction", "\n\n".join(texts))
        # A compaction that the person asked for comes after the turn, and is no part of its fate.
        if message.get("role") == "assistant" and (not is_summary or compaction.get("auto")):
            out.status = status
            self._has_status = True
            self._awaits_reply = False
        model = message.get("modelID")
        out.measure_context(self._count(message, model, message.get("providerID"), is_typed=False))
        self._after_step = not is_summary
        self._is_idle = status != "unfinished" and message.get("finish") != "tool-calls"
        self._replay_due = is_summary and status == "completed" and bool(compaction.get("overflow"))

    def _add_part(self, part: Json, role: Role) -> None:
        kind = part.get("type")
        if not part:
            self.out.damaged()
        elif kind == "reasoning":
            self.out.say("reasoning", text(part.get("text")).strip())
        elif kind == "text":
            if _is_injected(part):
                role = "mail" if _is_task_result(part) else "context"
            self.out.say(role, text(part.get("text")).strip())
        elif kind == "tool":
            self._add_tool(part.get("tool"), mapping(part.get("state")))
        elif kind in ("step-start", "step-finish"):
            self._note_tree(part.get("snapshot"))
        elif kind not in _PARTS_WITHOUT_TEXT:
            self._add_unknown(part)


class Version2Translator(MessageTranslator):
    """Each message has a type. Those that were copied from version 1 are followed by no `idle`."""

    _prompt = ""
    _previous: Json | None = None  # the last message that was work

    def starts_turn(self, record: Json) -> bool:
        kind = record["type"]
        if kind == "user":
            return not self._is_replay(record)
        if kind == "synthetic" and record.get("text") == _USER_SHELL:
            return True
        if kind == "shell" or (kind == "synthetic" and _role_of_synthetic(record) == "mail"):
            return not self._awaits_reply
        if kind in ("assistant", "compaction"):
            return not self.turn or (self.out.copied and not self._is_copied(record))
        return False

    def starts_reply(self, record: Json) -> bool:
        return self._after_step and record["type"] == "assistant"

    def _is_replay(self, message: Json) -> bool:
        """Return True for a prompt that version 1 stored again after it had overflowed."""
        previous = self._previous or {}
        return previous.get("reason") == "auto" and message.get("text") == self._prompt

    def _add_message(self, message: Json) -> None:
        kind = text(message["type"])
        self.out.cwd = message["cwd"] or None
        self._folder = self._around.header.subfolder
        if kind == "user":
            self._add_prompt(message)
        elif kind == "assistant":
            self._add_reply(message)
        elif kind == "compaction":
            self._add_compaction(message)
        elif kind == "shell":
            self._add_user_command(message)
        elif kind == "idle":
            self._add_outcome(message)
        elif kind in ("synthetic", "system", "skill"):
            self._add_injected(message)
        elif not kind.endswith("-switched"):
            self._add_unknown(message)
        if kind in ("user", "assistant", "compaction", "shell"):
            self._note_work(message)
            self._previous = message

    def _add_prompt(self, message: Json) -> None:
        if self._is_replay(message):
            return
        self._prompt = text(message.get("text"))
        words = self._prompt
        if self._around.header.parent:
            words = words.removeprefix(_SUBAGENT_PREFACE)
        lost_files = _LOST_ATTACHMENT.findall(words)
        words = _LOST_ATTACHMENT.sub("", words)
        images = [
            image_placeholder(file.get("mime"), file.get("data"))
            for file in objects(message.get("files"))
            if _is_image_type(file.get("mime"))
        ]
        is_scheduled = "schedule" in mapping(message.get("metadata"))
        self.out.say("scheduled" if is_scheduled else "prompt", words.strip(), images)
        self.out.say("context", "\n".join(lost_files))
        for skill in objects(message.get("skills")):
            self.out.say("context", text(skill.get("text")))
        self._awaits_reply = True

    def _add_injected(self, message: Json) -> None:
        if message.get("text") == _USER_SHELL:
            self._user_shell = True
            self._note_work(message)
            return
        role = _role_of_synthetic(message)
        self.out.say(role, text(message.get("text")).strip())
        if role == "mail":
            self._note_work(message)
            if not self._previous:  # it is a turn of its own, which may never be answered
                self.out.status = "completed"

    def _add_reply(self, message: Json) -> None:
        out = self.out
        model = mapping(message.get("model"))
        self._note_model(model.get("id"), model.get("providerID"))
        trees = mapping(message.get("snapshot"))
        self._note_tree(trees.get("start"))
        tools = []
        for content in map(mapping, sequence(message.get("content"))):
            kind = content.get("type")
            if kind == "tool":
                tools.append(state_of_content(content))
                self._add_tool(content.get("name"), tools[-1])
            elif kind in ("text", "reasoning"):
                out.say("answer" if kind == "text" else kind, text(content.get("text")).strip())
            elif content:
                self._add_unknown(content)
            else:
                out.damaged()
        if "end" in trees:
            self._note_tree(trees["end"])
        out.status = self._end_reply(message, tools)
        goes_on = message.get("finish") == "tool-calls" and not self._user_shell
        self._awaits_reply = out.status == "completed" and goes_on
        tokens = self._count(message, model.get("id"), model.get("providerID"), is_typed=True)
        out.measure_context(tokens)
        self._after_step = True

    def _add_compaction(self, message: Json) -> None:
        out = self.out
        model = mapping(message.get("model"))
        provider = model.get("providerID") or out.provider
        self._count(message, model.get("id") or out.model, provider, is_typed=True)
        if message.get("status") == "completed":
            out.notice("compaction", text(message.get("summary")))
            out.tokens = None  # unknown until the next reply
        elif message.get("status") == "failed":
            out.notice("error", error_text(message.get("error")))
        if not self._previous:
            out.status = "completed"
        self._after_step = False

    def _add_user_command(self, message: Json) -> None:
        call = user_command(message)
        self.out.call("", call)
        if not self._previous and call.status != "unfinished":
            self.out.status = "completed"

    def _add_outcome(self, message: Json) -> None:
        """End a turn that its last reply has not ended. A compaction has an `idle` of its own."""
        out = self.out
        if not self._previous or not (self._awaits_reply or out.status == "unfinished"):
            return
        self._awaits_reply = False
        out.status = _OUTCOMES.get(text(message.get("outcome")), "completed")
        if out.status == "failed":
            out.notice("error", error_text(message.get("error")))
        elif out.status == "interrupted":
            out.notice("interrupted")


def _time(message: Json, name: str) -> float | None:
    return seconds(mapping(message.get("time")).get(name))


def _below(cwd: str, root: str) -> str:
    """Return a directory's path within its repository."""
    cwd = cwd.replace("\\", "/")
    root = root.replace("\\", "/")
    return cwd.removeprefix(f"{root}/") if root and cwd.startswith(f"{root}/") else ""


def _role_of_synthetic(message: Json) -> Role:
    is_report = mapping(message.get("metadata")).get("source") == "subagent"
    return "mail" if is_report or text(message.get("text")).startswith(_TASK_RESULT) else "context"


def _is_from_user(message: Json) -> bool:
    if message["damaged"]:
        return not any(part.get("type") in ("step-start", "tool") for part in message["parts"])
    return bool(message.get("role") == "user")


def _is_request(part: Json) -> bool:
    return bool(_typed_text(part)) or _is_image(part) or _is_user_shell(part)


def _is_injected(part: Json) -> bool:
    return bool(part.get("synthetic") or part.get("ignored"))


def _is_user_shell(part: Json) -> bool:
    return _is_injected(part) and part.get("text") == _USER_SHELL


def _is_task_result(part: Json) -> bool:
    return _is_injected(part) and text(part.get("text")).startswith(_TASK_RESULT)


def _typed_text(part: Json) -> str:
    """Return what the person wrote. A command that runs in a subagent has only a `subtask` part."""
    if part.get("type") == "subtask":
        return text(part.get("prompt")).strip()
    if part.get("type") == "text" and not _is_injected(part):
        return text(part.get("text")).strip()
    return ""


def _is_image(part: Json) -> bool:
    return part.get("type") == "file" and _is_image_type(part.get("mime"))


def _is_image_type(mime: object) -> bool:
    """Return True for an image or a PDF. The contents of an attached text are injected."""
    return text(mime).startswith(("image/", "application/pdf"))


def _image(part: Json) -> str:
    return f"{part['mime']}, {size(part['bytes'])}" if part.get("bytes") else str(part["mime"])
