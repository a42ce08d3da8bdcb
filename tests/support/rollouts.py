"""Hand-made rollouts, for the cases that no recording has."""

import itertools
import json
import os
import sys
import uuid
from datetime import UTC, datetime, timedelta

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

START = datetime(2026, 3, 2, 9, 0, tzinfo=UTC)
WINDOW = 258_400


def new_id(moment=START):
    """A UUIDv7 of that moment."""
    digits = uuid.uuid4().hex
    return str(uuid.UUID(f"{int(moment.timestamp() * 1000):012x}7{digits[13:]}"))


def iso(moment):
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Rollout:
    """Writes its header at once. Each record moves `now`, and the file's mtime, a second on."""

    def __init__(
        self,
        home,
        id=None,
        *,
        cwd="/home/dev/projects/shop",
        branch="main",
        repo_url=None,
        commit=None,
        model="gpt-5.5",
        start=START,
        paginated=False,
        archived=False,
        **header,
    ):
        self.id = id or new_id(start)
        self.cwd, self.model, self.paginated, self.now = str(cwd), model, paginated, start
        self.ordinal = header.get("history_base", {}).get("end_ordinal_exclusive", 0)
        self.turn_id = None
        self.home = home
        self._calls = (f"call_{number}" for number in itertools.count(self.ordinal))
        self._pending = None
        folder = home / ("archived_sessions" if archived else f"sessions/{start:%Y/%m/%d}")
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"rollout-{start:%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"
        git = {"commit_hash": commit, "branch": branch, "repository_url": repo_url}
        defaults = {
            "id": self.id,
            "timestamp": iso(start),
            "cwd": self.cwd,
            "originator": "codex_cli_rs",
            "cli_version": "0.169.0",
            "source": "cli",
            "model_provider": "mock",
            "history_mode": "paginated" if paginated else "legacy",
            "git": {key: value for key, value in git.items() if value},
        }
        self.write("session_meta", **defaults | header)

    def raw(self, data):
        if self._pending is not None:
            self._pending.append(data)
            return
        with self.path.open("ab") as file:
            file.write(data)
        os.utime(self.path, (self.now.timestamp(),) * 2)

    def write(self, type, /, **payload):
        record = {"timestamp": iso(self.now)}
        record |= {"ordinal": self.ordinal} if self.paginated else {}
        record |= {"type": type, "payload": payload}
        self.raw(json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n")
        self.ordinal += 1
        self.now += timedelta(seconds=1)

    def event(self, type, /, **fields):
        self.write("event_msg", type=type, **fields)

    def response(self, type, /, **fields):
        self.write("response_item", type=type, **fields)

    def item(self, type, /, **fields):
        item = {"type": type, "id": f"item_{self.ordinal}", **fields}
        self.event("item_completed", thread_id=self.id, turn_id=self.turn_id, item=item)

    def rename(self, name):
        entry = {"id": self.id, "thread_name": name, "updated_at": iso(self.now)}
        with (self.home / "session_index.jsonl").open("a") as file:
            file.write(json.dumps(entry) + "\n")
        return self

    def turn(self, prompt, answer="Done.", commands=(), patches=None, reasoning=None, tokens=None):
        """Append a turn in one write. With `answer=None` it is left unfinished.

        `commands` holds (command, output, exit code); `patches` maps new files to their text.
        """
        self.turn_id, self._pending = new_id(self.now), []
        self.event("task_started", turn_id=self.turn_id, model_context_window=WINDOW)
        self.write("turn_context", turn_id=self.turn_id, cwd=self.cwd, model=self.model)
        self.prompt(prompt)
        if reasoning:
            self.reasoning(reasoning)
        for command in commands:
            self.command(*command)
        if patches:
            self.patch(patches)
        if answer is not None:
            self.answer(answer)
        if tokens is not None:
            self.tokens(tokens)
        if answer is not None:
            self.event("task_complete", turn_id=self.turn_id, last_agent_message=answer)
        data, self._pending = b"".join(self._pending), None
        self.raw(data)
        return self

    def prompt(self, text):
        self.response("message", role="user", content=[{"type": "input_text", "text": text}])
        if self.paginated:
            self.item("UserMessage", content=[{"type": "text", "text": text, "text_elements": []}])
        else:
            self.event("user_message", message=text)

    def answer(self, text, phase="final_answer"):
        if self.paginated:
            self.item("AgentMessage", content=[{"type": "Text", "text": text}], phase=phase)
        else:
            self.event("agent_message", message=text, phase=phase)
        content = [{"type": "output_text", "text": text}]
        self.response("message", role="assistant", content=content, phase=phase)

    def reasoning(self, text):
        if self.paginated:
            self.item("Reasoning", summary_text=[text], raw_content=[])
        else:
            self.event("agent_reasoning", text=text)
        self.response("reasoning", summary=[{"type": "summary_text", "text": text}])

    def command(self, command, output="", exit_code=0):
        call_id, arguments = next(self._calls), json.dumps({"cmd": command}, ensure_ascii=False)
        self.response("function_call", name="exec_command", arguments=arguments, call_id=call_id)
        if self.paginated:
            self.item(
                "CommandExecution",
                id=call_id,
                command=["/bin/bash", "-lc", command],
                cwd=f"file://{self.cwd}",
                parsed_cmd=[],
                source="unified_exec_startup",
                status="failed" if exit_code else "completed",
                aggregated_output=output,
                exit_code=exit_code,
                duration={"secs": 1, "nanos": 0},
            )
        header = f"Chunk ID: 8fa785\nWall time: 1.0 seconds\nProcess exited with code {exit_code}\n"
        self.response("function_call_output", call_id=call_id, output=f"{header}Output:\n{output}")

    def patch(self, files):
        call_id, text, changes = next(self._calls), "*** Begin Patch\n", {}
        report = "Success. Updated the following files:\n"
        for path, content in files.items():
            text += f"*** Add File: {path}\n" + "".join(f"+{row}\n" for row in content.splitlines())
            report += f"A {path}\n"
            absolute = path if str(path).startswith("/") else f"{self.cwd}/{path}"
            changes[str(absolute)] = {"type": "add", "content": content}
        text += "*** End Patch\n"
        self.response("custom_tool_call", name="apply_patch", input=text, call_id=call_id)
        result = {"changes": changes, "status": "completed", "stdout": report, "stderr": ""}
        if self.paginated:
            self.item("FileChange", id=call_id, **result)
        else:
            ids = {"call_id": call_id, "turn_id": self.turn_id}
            self.event("patch_apply_end", **ids, success=True, **result)
        self.response("custom_tool_call_output", call_id=call_id, output=report)

    def tokens(self, total, window=WINDOW):
        usage = {"input_tokens": total, "cached_input_tokens": 0, "output_tokens": 0}
        usage |= {"reasoning_output_tokens": 0, "total_tokens": total}
        info = {"total_token_usage": usage, "last_token_usage": usage}
        self.event("token_count", info=info | {"model_context_window": window}, rate_limits=None)

    def limits(self, *windows):
        """Each window has its percent used, its minutes and the time at which it resets."""
        fields = ("used_percent", "window_minutes", "resets_at")
        limits = {
            name: dict(zip(fields, window, strict=True))
            for name, window in zip(("primary", "secondary"), windows, strict=False)
        }
        self.event("token_count", info=None, rate_limits=limits)


def rollout_bytes(home):
    """The content of each rollout by its path, a compressed one as if it were unpacked."""
    return {
        path.relative_to(home).as_posix().removesuffix(".zst"): (
            zstd.decompress(path.read_bytes()) if path.suffix == ".zst" else path.read_bytes()
        )
        for path in home.glob("*sessions/**/rollout-*")
    }


def compress(path):
    """As Codex's compression worker does. Returns the new path."""
    packed = path.with_name(f"{path.name}.zst")
    packed.write_bytes(zstd.compress(path.read_bytes()))
    path.unlink()
    return packed
