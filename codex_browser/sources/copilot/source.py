"""Reading and launching Copilot CLI's sessions. Each is a folder, with its events as JSONL.

Every release calls its format version 1, and a newer one appends to an older one's file. So this
goes by the fields that are there.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from codex_browser.base import processes, wsl
from codex_browser.base.ids import UUID, valid_id
from codex_browser.model import Presence, Session, ToolCall, Turn, Unit, Usage, by_rate
from codex_browser.model.entries import hunks_in
from codex_browser.sources.abilities import Launcher, as_plain_text, own_directory
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.copilot import HOME_VARIABLE
from codex_browser.sources.file_listing import list_folder
from codex_browser.sources.json_values import (
    Json,
    integer,
    mapping,
    objects,
    parse_object,
    parse_time,
    text,
)
from codex_browser.sources.jsonl_source import JsonlSource, SimpleLauncher
from codex_browser.sources.logs import Log, SessionInfo, Translator
from codex_browser.sources.own_worktrees import SettingsFiles
from codex_browser.sources.protocol import Arrangement, Finder, Outline, UnableError, newer_version
from codex_browser.sources.tools import MCP_PREFIX, tool_call

_SESSIONS = "session-state"
_EVENTS = "events.jsonl"
_WORKSPACE = "workspace.yaml"
# How the types of event begin that hold no conversation. `model.` has copies of all of it.
_BOOKKEEPING = (
    "model.", "system.message", "permission.", "hook.", "mcp.", "skill.", "subagent.",
    "external_tool.", "human_response.", "tool_search.", "assistant.turn_", "assistant.fusion_",
    "session.auto", "session.binary_asset", "session.canvas.", "session.compaction_start",
    "session.completion_receipt", "session.fusion_", "session.handoff", "session.import_legacy",
    "session.mode", "session.permission", "session.plan_", "session.remote_", "session.request_",
    "session.schedule_", "session.session_limits_", "session.title_", "session.truncation",
    "session.usage_", "session.warning", "session.workspace_",
)  # fmt: skip
_EXIT_NOTE = re.compile(r"\n?<[^<>\n]*with exit code (-?\d{1,10})>\Z")
_HUNK_HEADER = re.compile(r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@")
_FORK_SOURCE = re.compile(rf'Forked from (?:".*?" \()?({UUID.pattern})', re.DOTALL)
_LOCK = re.compile(r"inuse\.(\d{1,10})\.lock")
_MOST_REQUESTS = 10_000  # in one run, so that a damaged count cannot stall the index
_TAIL_BYTES = 2**18


class CopilotTranslator(Translator):
    _has_usage_records = False

    def starts_turn(self, record: Json) -> bool:
        kind = record["type"]
        if kind == "user.message" and not _is_subagents(record):
            data = record["data"]
            source = text(data.get("source"))
            joins_turn = data.get("delivery") == "steering" or data.get("isAutopilotContinuation")
            if self.turn and (joins_turn or source.startswith("skill")):
                return False
            return _is_typed(data) or not self.turn or self.out.status != "unfinished"
        return not self.turn and kind in ("assistant.message", "tool.user_requested")

    def starts_reply(self, record: Json) -> bool:
        return record["type"] == "assistant.turn_start" and not _is_subagents(record)

    def translate(self, record: Json) -> None:
        out = self.out
        kind = record["type"]
        data = mapping(record.get("data"))
        nested = _is_subagents(record)
        out.time = parse_time(record.get("timestamp"))
        if kind == "assistant.message":
            self._add_reply(data, nested)
        elif kind == "tool.execution_start":
            self._add_call(data, text(data.get("toolName")), nested)
        elif kind == "tool.execution_complete":
            self._add_result(data, nested)
        elif kind == "session.usage_record":
            self._add_usage_record(data["usage"], nested)
        elif not nested:
            self._translate_main(kind, data, record)

    def _translate_main(self, kind: str, data: Json, record: Json) -> None:
        """Translate an event that counts only if it is not a subagent's."""
        out = self.out
        if kind == "user.message":
            self._add_message(data, record)
        elif kind == "assistant.reasoning":
            out.say("reasoning", text(data.get("content")))
        elif kind == "tool.user_requested":
            command = text(mapping(data.get("arguments")).get("command"))
            call = ToolCall("command", command, "unfinished")
            out.user_command(text(data.get("toolCallId")), call)
        elif kind == "abort":
            if out.status != "interrupted":  # 1.0.20 writes it twice
                self._interrupt()
        elif kind == "session.error":
            out.fail(text(data.get("message")))
        elif kind == "session.task_complete":
            out.say("answer", text(data.get("summary")))
            out.status = "completed"
        elif kind == "session.compaction_complete":
            if data.get("success"):
                out.notice("compaction", text(data.get("summaryContent")))
            out.count(_usage_in(mapping(data.get("compactionTokensUsed")), out.model))
        elif kind == "session.context_cleared":
            out.notice("reset")
        elif kind == "system.notification":
            out.say("context", text(data.get("content")))
        else:
            self._read_session_event(kind, data)

    def _read_session_event(self, kind: str, data: Json) -> None:
        info = self.info
        out = self.out
        if kind in ("session.start", "session.resume"):
            context = mapping(data.get("context"))
            out.cwd = text(context.get("cwd")) or out.cwd
            out.model = text(data.get("selectedModel")) or out.model
            info.cwd = info.cwd or out.cwd
            if kind == "session.start":
                info.id = valid_id(data.get("sessionId"))
                info.created_at = parse_time(data.get("startTime")) or out.time
                info.branch = text(context.get("branch")) or info.branch
                info.commit = valid_id(context.get("headCommit"))
                info.problem = newer_version(data.get("version"), 1)
        elif kind == "session.context_changed":
            out.cwd = text(data.get("cwd")) or out.cwd
        elif kind == "session.info":
            source = _FORK_SOURCE.match(text(data.get("message")))
            if source and data.get("infoType") == "fork":
                info.forked_from = source[1]
                info.forked_at = out.time
        elif kind == "session.shutdown":
            self._count_run(data)
        elif not kind.startswith(_BOOKKEEPING):
            out.notice("unknown", kind)

    def _add_message(self, data: Json, record: Json) -> None:
        out = self.out
        words = text(data.get("content"))
        source = text(data.get("source"))
        if _is_typed(data):
            is_steering = data.get("delivery") == "steering" and out.started_at is not None
            out.say("steer" if is_steering else "prompt", words)
        elif source.startswith("agent"):
            out.say("mail", words)
        elif source.startswith("schedule"):
            out.say("scheduled", words)
        else:
            out.say("context", words)
        out.turn_id = out.turn_id or valid_id(record.get("id"))
        out.work_at(out.time)
        out.status = "unfinished"

    def _add_reply(self, data: Json, nested: bool) -> None:
        out = self.out
        out.work_at(out.time)
        requests = objects(data.get("toolRequests"))
        if nested:
            out.say("mail", text(data.get("content")))
        else:
            out.model = text(data.get("model")) or out.model
            out.say("reasoning", text(data.get("reasoningText")))
            out.say("answer", text(data.get("content")))
            out.status = "unfinished" if requests else "completed"
        for request in requests:
            self._add_call(request, text(request.get("name")), nested)
        if not self._has_usage_records:
            model = text(data.get("model")) or out.model
            out.count(Usage(model, output=integer(data.get("outputTokens")) or 0))

    def _add_call(self, data: Json, name: str, nested: bool) -> None:
        """Add a call once, though both the reply and the start of its execution describe it."""
        call_id = text(data.get("toolCallId"))
        if call_id in self.out.open_calls:
            return
        if server := text(data.get("mcpServerName")):
            name = f"{MCP_PREFIX}{server}__{text(data.get('mcpToolName')) or name}"
        call = tool_call(name, data.get("arguments"), self.out.cwd)
        self.out.call(call_id, call._replace(nested=nested))

    def _add_result(self, data: Json, nested: bool) -> None:
        out = self.out
        call_id = text(data.get("toolCallId"))
        call = out.called(call_id)
        if not (call.by_user or nested):
            out.work_at(out.time)
            out.model = text(data.get("model")) or out.model
        if call.time and out.time:
            call = call._replace(duration=max(0, out.time - call.time))
        out.result(call_id, _with_result(call, data))

    def _interrupt(self) -> None:
        out = self.out
        for call_id in list(out.open_calls):
            out.result(call_id, out.called(call_id)._replace(status="interrupted"))
        if out.status == "unfinished":
            out.interrupt()

    def _add_usage_record(self, figures: Json, nested: bool) -> None:
        self._has_usage_records = True
        usage = _usage_in(figures, self.out.model)
        self.out.count(usage)
        if not nested:
            self.out.measure_context(usage.input)
            self.out.window = integer(figures.get("maxPromptTokens")) or self.out.window

    def _count_run(self, shutdown: Json) -> None:
        """Count the input of a run that recorded no single requests. Its replies have the output.

        Releases that do record them write cumulative totals here, which must not count again.
        """
        out = self.out
        if self._has_usage_records or "accountingSnapshot" in shutdown:
            return
        out.model = out.model or text(shutdown.get("currentModel")) or None
        out.measure_context(integer(shutdown.get("currentTokens")))
        for model, metrics in mapping(shutdown.get("modelMetrics")).items():
            total = _usage_in(metrics["usage"], model)
            count = integer(mapping(metrics.get("requests")).get("count")) or 1
            for usage in _even_shares(total, max(1, min(count, _MOST_REQUESTS))):
                out.count(usage)


def _is_subagents(record: Json) -> bool:
    return bool(record.get("agentId") or mapping(record.get("data")).get("parentToolCallId"))


def _is_typed(message: Json) -> bool:
    return message.get("source") in (None, "user") and not message.get("isAutopilotContinuation")


def _usage_in(figures: Json, model: str | None) -> Usage:
    return Usage(
        text(figures.get("model")) or model,
        input=integer(figures.get("inputTokens", figures.get("input"))) or 0,
        cached=integer(figures.get("cacheReadTokens", figures.get("cachedInput"))) or 0,
        cache_written=integer(figures.get("cacheWriteTokens")) or 0,
        output=integer(figures.get("outputTokens", figures.get("output"))) or 0,
    )


def _even_shares(total: Usage, count: int) -> Iterator[Usage]:
    """Spread a run's input over its requests. As one, it would be priced as a very long prompt."""
    for index in range(count):
        yield Usage(
            total.model,
            input=(total.input + index) // count,
            cached=(total.cached + index) // count,
            cache_written=(total.cache_written + index) // count,
        )


def _with_result(call: ToolCall, data: Json) -> ToolCall:
    result = mapping(data.get("result"))
    output = text(result.get("content")) or text(mapping(data.get("error")).get("message"))
    call = call._replace(status="ok" if data.get("success") else "failed", output=output)
    if call.kind == "command":
        # `success` only says that the command could be run.
        exit_code = integer(mapping(data.get("shellExecution")).get("exitCode"))
        if note := _EXIT_NOTE.search(output, max(0, len(output) - 200)):
            call = call._replace(output=output[: note.start()])
            exit_code = int(note[1]) if exit_code is None else exit_code
        return call._replace(exit_code=exit_code, status="failed" if exit_code else call.status)
    is_one_edit = len(call.changes) == 1 and call.changes[0].status == "M"
    if is_one_edit and (hunks := hunks_in(text(result.get("detailedContent")))):
        return call._replace(changes=[call.changes[0]._replace(text=_without_phantom_line(hunks))])
    return call


def _without_phantom_line(hunks: str) -> str:
    """Drop the empty line that Copilot sees after a file's last newline.

    It cannot be told from a real empty line, but a hunk holds with less context too.
    """
    headers = list(_HUNK_HEADER.finditer(hunks))
    headers = [match for match in headers if match.start() == 0 or hunks[match.start() - 1] == "\n"]
    if not (headers and hunks.endswith("\n \n")):
        return hunks
    last = headers[-1]
    header = f"@@ -{last[1]},{int(last[2]) - 1} +{last[3]},{int(last[4]) - 1} @@"
    return hunks[: last.start()] + header + hunks[last.end() : -len(" \n")]


class CopilotLauncher(SimpleLauncher):
    settings_files = SettingsFiles(
        (".github/copilot/settings.json", ".github/copilot/settings.local.json", ".github/hooks")
    )
    prompt_option = "--interactive"
    why_no_fork = "Copilot CLI forks only from its own screen: resume, and type /fork."

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        directory = own_directory(self._home, session, directory)
        launch = self._launch(directory, [f"--resume={session.id}", *arguments])
        return replace(launch, warnings=_resume_warnings(session.files[0]))

    def resume_prompt(self, session: Session, prompt: str) -> Sequence[str]:
        return [f"{self.prompt_option}={self.as_text(prompt)}"]

    def as_text(self, prompt: str) -> str:
        # It attaches the file that an `@` names even after a backslash, but not after a space.
        return re.sub(r"(?<!\w)@(?=[^\s@])", "@ ", as_plain_text(prompt))

    def _launch(self, directory: str, arguments: Sequence[str]) -> Launch:
        return Launch(self._home, directory, arguments, {HOME_VARIABLE: self._home.path})


def _resume_warnings(path: str) -> list[str]:
    """Return what a resume would do that the person may not expect."""
    permissions: Json = {}
    usage: Json = {}
    try:
        with open(path, "rb") as file:
            for line in file:
                if b"session.permissions_changed" in line or b"session.usage_record" in line:
                    event = parse_object(line) or {}
                    if event.get("type") == "session.permissions_changed":
                        permissions = mapping(event.get("data"))
                    elif event.get("type") == "session.usage_record":
                        usage = mapping(mapping(event.get("data")).get("usage"))
    except OSError as error:
        raise UnableError(f"Cannot read {path}: {error.strerror}.") from error
    warnings = []
    if permissions.get("allowAllPermissions") or permissions.get("mode") == "allow-all":
        warnings.append(
            "This session ran with --allow-all, and Copilot CLI resumes it that way: "
            "it will run commands and change files without asking."
        )
    if usage.get("isByok") and not os.environ.get("COPILOT_PROVIDER_BASE_URL"):
        warnings.append(
            "This session ran with your own provider, but COPILOT_PROVIDER_BASE_URL is not set, "
            "so Copilot CLI may send it to GitHub."
        )
    return warnings


class CopilotSource(JsonlSource):
    folder = _SESSIONS
    patterns = (f"*/{_EVENTS}", "*.jsonl")  # the second is from early releases
    other_files = ("session.db",)
    header_file = _WORKSPACE
    translator_class = CopilotTranslator
    leftovers = "session-store.db, command-history-state.json, logs, and forks that copied it"

    def session_id(self, unit: Unit, info: SessionInfo) -> str | None:
        folder = _session_folder(unit.path)
        return (folder and valid_id(folder.name)) or super().session_id(unit, info)

    def read_header(self, unit: Unit, log: Log, info: SessionInfo) -> None:
        import yaml  # slow to load, and only the indexer needs it

        folder = _session_folder(unit.path)
        if folder is None:
            return
        with suppress(OSError, yaml.YAMLError):  # the events have all but the name
            # The base loader leaves every value a string, even a name such as "2024" or "no".
            workspace = mapping(yaml.load((folder / _WORKSPACE).read_bytes(), yaml.BaseLoader))
            title = text(workspace.get("name")) or text(workspace.get("summary"))
            is_named = workspace.get("user_named") == "true"
            info.name = title if is_named else None
            info.title = title
            info.cwd = text(workspace.get("cwd")) or info.cwd
            info.branch = info.branch or text(workspace.get("branch")) or None

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        arranged = super().arrange(own, find)
        session = arranged.session
        prompts = [turn.headline for turn in arranged.turns]
        if not session.name and prompts and prompts[0].startswith(session.title[:40]):
            session = session._replace(title="")  # it only repeats the first prompt
        return Arrangement(session, _with_models(arranged.turns))

    def paths_beside(self, session: Session) -> Sequence[Path]:
        return list(filter(None, map(_session_folder, session.files)))

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        live = {}
        for session in sessions.values():
            folder = _session_folder(session.files[0])
            if folder and (presence := _lock_holder(folder)):
                if session.unfinished and (asked_at := _waits_since(folder / _EVENTS)):
                    presence = presence._replace(state="approval", since=asked_at)
                live[session.id] = presence
        return live

    def knows_what_is_open(self) -> bool:
        return True

    def launcher(self) -> Launcher:
        return CopilotLauncher(self.home)


def _session_folder(path: str) -> Path | None:
    folder, name = os.path.split(path)
    is_own = name == _EVENTS and os.path.basename(folder) != _SESSIONS
    return Path(folder) if is_own else None


def _with_models(turns: Sequence[Turn]) -> list[Turn]:
    """Give replies the model that is named next, since 1.0.20 names it only as a run ends."""
    model = None
    result = []
    for turn in reversed(turns):
        passages = []
        for passage in reversed(turn.passages):
            model = passage.model or model
            if model and any(usage.model is None for usage in passage.usage):
                unnamed = [
                    usage._replace(model=model) for usage in passage.usage if not usage.model
                ]
                named = [usage for usage in passage.usage if usage.model]
                passage = passage._replace(model=model, usage=[*named, *by_rate(unnamed)])
            passages.append(passage)
        result.append(turn._replace(passages=passages[::-1]))
    return result[::-1]


def _lock_holder(folder: Path) -> Presence | None:
    """Return the process that has a session open. A lock outlives a process that was killed."""
    for entry in list_folder(str(folder), []):
        if lock := _LOCK.fullmatch(entry.name):
            if wsl.is_on_windows(entry.path):  # so its pid means nothing here
                return Presence(certain=False)
            pid = int(lock[1])
            started_at = processes.started_at(pid)
            with suppress(OSError):
                locked_at = entry.stat().st_mtime
                if started_at and started_at <= locked_at + processes.CLOCK_SLACK_SECONDS:
                    return Presence(pid=pid, opened_at=started_at)
    return None


def _waits_since(events: Path) -> float | None:
    """Return when Copilot asked for approval, if that is the last thing that it wrote."""
    with suppress(OSError), events.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        last = parse_object(file.read().rstrip().rpartition(b"\n")[2]) or {}
        if last.get("type") == "permission.requested":
            return parse_time(last.get("timestamp"))
    return None
