"""A sample Codex session. Each method writes the records that Codex would for that step."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.demo.codex_rollout import (
    WINDOW,
    RolloutFile,
    Usage,
    append_line,
    milliseconds,
    timestamp,
)
from codex_browser.demo.sample_project import (
    Edit,
    Json,
    NewFile,
    Project,
    apply_patch,
    pytest_failing,
    pytest_passing,
)

CIPHERTEXT = "gAAAAABkZW1v"
SUMMARY_PREAMBLE = (
    "Another language model started to solve this problem and produced a summary of its thinking "
    "process. Here is the summary produced by the other language model, use the information in "
    "this summary to assist with your own analysis:\n"
)


class Session:
    def __init__(self, file: RolloutFile, project: Project, model: str) -> None:
        self.file = file
        self.project = project
        self.model = model
        self.usage = Usage()
        self._turn_id = ""
        self._turn_started = file.now
        self._before_turn = (file.end(), self.usage)

    @property
    def id(self) -> str:
        return self.file.thread_id

    # What the person does

    def ask(self, prompt: str, *, minutes_later: float = 1.5) -> None:
        self.file.wait(minutes_later * 60 if self._turn_id else 0)
        self._start_turn()
        self.steer(prompt)

    def steer(self, text: str) -> None:
        self._response(
            "message",
            role="user",
            content=[{"type": "input_text", "text": text}],
            internal_chat_message_metadata_passthrough={"content_item_kinds": ["user.text"]},
        )
        self._item("UserMessage", content=[{"type": "text", "text": text, "text_elements": []}])

    def interrupt(self, command: str, seconds: float) -> None:
        """Press Esc while `command` is running."""
        call_id = self._call("exec_command", {"cmd": command})
        self.file.wait(seconds)
        self._output(call_id, f"aborted by user after {seconds:.1f}s")
        self._end_turn("turn_aborted", reason="interrupted")

    def rename(self, name: str) -> None:
        entry = {"id": self.id, "thread_name": name, "updated_at": timestamp(self.file.now)}
        append_line(self.file.home / "session_index.jsonl", entry)

    def set_goal(self, objective: str) -> None:
        now = int(self.file.now.timestamp())
        goal: Json = {"threadId": self.id, "objective": objective, "status": "active"}
        goal |= {"tokenBudget": None, "tokensUsed": 0, "timeUsedSeconds": 0}
        goal |= {"createdAt": now, "updatedAt": now}
        self._event("thread_goal_updated", threadId=self.id, goal=goal)

    def revert_last_turn(self) -> None:
        self.file.wait(40)
        base, self.usage = self._before_turn
        self.file = RolloutFile.create(
            self.file.home, self.project, self.file.now, base=base, thread_id=self.id
        )

    def fork(self) -> "Session":
        self.file.wait(30)
        base = self.file.end()
        file = RolloutFile.create(
            self.file.home,
            self.project,
            self.file.now,
            base=base,
            forked_from_id=self.id,
            forked_from_ordinal_exclusive=base.ordinal,
        )
        fork = Session(file, self.project, self.model)
        fork.usage = self.usage
        return fork

    # What the agent does

    def think(self, heading: str, thought: str) -> None:
        self.file.wait(7.3)
        text = f"**{heading}**\n\n{thought}"
        item_id = self.file.new_id("rs_")
        self._item("Reasoning", id=item_id, summary_text=[text], raw_content=[])
        summary = [{"type": "summary_text", "text": text}]
        self._response("reasoning", id=item_id, summary=summary, encrypted_content=CIPHERTEXT)

    def say(self, text: str, phase: str = "commentary") -> None:
        self.file.wait(2 + len(text) / 70)
        item_id = self.file.new_id("msg_")
        self._item(
            "AgentMessage", id=item_id, content=[{"type": "Text", "text": text}], phase=phase
        )
        content = [{"type": "output_text", "text": text}]
        self._response("message", id=item_id, role="assistant", content=content, phase=phase)

    def answer(self, text: str, *, tokens: int | None = None) -> None:
        """End the turn, with `tokens` of context in use."""
        self.say(text, "final_answer")
        self._count_tokens(tokens)
        self._end_turn("task_complete", last_agent_message=text)

    def fail(self, message: str) -> None:
        self.file.wait(31)
        error = {"message": message, "codex_error_info": "other"}
        self._end_turn("task_complete", last_agent_message=None, error=error)

    def run(self, command: str, output: str = "", exit_code: int = 0, seconds: float = 0.1) -> None:
        self._finish_command(
            self._call("exec_command", {"cmd": command}), command, output, exit_code, seconds
        )

    def start_command(self, command: str) -> None:
        """Call a command, and leave it without a result."""
        self._call("exec_command", {"cmd": command})

    def read(self, path: str) -> None:
        self.run(f"cat {path}", self.project.read(path))

    def tests_pass(self, arguments: str, count: int, seconds: float) -> None:
        output = pytest_passing(count, seconds)
        self.run(f"pytest -q {arguments}".strip(), output, 0, seconds + 0.4)

    def tests_fail(self, test: str, traceback: str, passed: int, seconds: float) -> None:
        output = pytest_failing(test, traceback, passed, seconds)
        self.run(f"pytest -q {test.partition('::')[0]}", output, 1, seconds + 0.4)

    def sed(self, path: str, old: str, new: str) -> None:
        """Edit through the shell, which leaves no trace of the change in the rollout."""
        self.project.replace(path, old, new)
        self.run(shlex.join(["sed", "-i", f"s/{old}/{new}/", path]))

    def commit(self, message: str) -> None:
        command = f"git add -A && git commit -m {shlex.quote(message)}"
        call_id = self._call("exec_command", {"cmd": command})
        self._finish_command(call_id, command, self.project.commit(message, self.file.now), 0, 0.3)

    def patch(self, *edits: Edit | NewFile) -> None:
        patch = apply_patch(self.project, edits)
        self.file.wait(4 + len(patch.text) / 90)
        call_id = self.file.new_id("call_")
        call = {"status": "completed", "call_id": call_id, "name": "apply_patch"}
        self._response("custom_tool_call", **call, input=patch.text)
        result = {"status": "completed", "stdout": patch.report, "stderr": ""}
        self._item("FileChange", id=call_id, changes=patch.changes, **result)
        output = f"Exit code: 0\nWall time: 0 seconds\nOutput:\n{patch.report}"
        self._response("custom_tool_call_output", call_id=call_id, output=output)
        self._count_tokens()

    def plan(self, steps: Sequence[str], *, done: int) -> None:
        statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(steps)
        plan = [{"step": s, "status": status} for s, status in zip(steps, statuses, strict=False)]
        self._output(self._call("update_plan", {"plan": plan}), "Plan updated")

    def search_web(self, query: str) -> None:
        self.file.wait(5.2)
        action = {"type": "search", "query": query}
        item_id = self.file.new_id("ws_")
        self._item("WebSearch", id=item_id, query=query, action=action)
        self._response("web_search_call", id=item_id, status="completed", action=action)

    def call_mcp(self, server: str, tool: str, arguments: Json, result: str) -> None:
        call_id = self._call(tool, arguments, namespace=f"mcp__{server}")
        self._item(
            "McpToolCall",
            0.8,
            id=call_id,
            server=server,
            tool=tool,
            arguments=arguments,
            status="completed",
            result={"content": [{"type": "text", "text": result}], "isError": False},
            duration=_duration(0.8),
        )
        parts = ("Wall time: 0.8000 seconds\nOutput:", result)
        self._output(call_id, [{"type": "input_text", "text": part} for part in parts])

    def compact(self, summary: str) -> None:
        """Compact in mid-turn, as Codex does when the window fills."""
        self.file.wait(38)
        content = [{"type": "output_text", "text": summary}]
        self._response("message", role="assistant", content=content)
        self._count_tokens()
        message = SUMMARY_PREAMBLE + summary
        kept = {"type": "message", "role": "user"}
        history = [kept | {"content": [{"type": "input_text", "text": message}]}]
        self.file.write("compacted", {"message": message, "replacement_history": history})
        self.usage = replace(self.usage, context=19_000 + len(summary) * 9)
        self.file.write("event_msg", self.usage.token_count(self.file.now, estimated=True))
        self._item("ContextCompaction")

    @contextmanager
    def subagent(self, task: str, nickname: str) -> Iterator["Session"]:
        """Spawn a subagent, whose one turn is the block, and wait for it."""
        arguments = {"message": CIPHERTEXT, "task_name": task, "fork_turns": "none"}
        call_id = self._call("spawn_agent", arguments, namespace="collaboration")
        path = f"/root/{task}"
        identity: Json = {"parent_thread_id": self.id, "agent_path": path}
        identity |= {"agent_nickname": nickname}
        file = RolloutFile.create(
            self.file.home,
            self.project,
            self.file.now,
            source={"subagent": {"thread_spawn": identity | {"depth": 1, "agent_role": None}}},
            session_id=self.id,
            thread_source="subagent",
            **identity,
        )
        child = Session(file, self.project, self.model)
        link = {"agent_thread_id": child.id, "agent_path": path}
        self._item("SubAgentActivity", id=call_id, kind="started", **link)
        self._output(call_id, json.dumps({"task_name": path}))
        call_id = self._call("wait_agent", {"timeout_ms": 300_000}, namespace="collaboration")

        child._start_turn()
        heading = f"Message Type: NEW_TASK\nTask name: {path}\nSender: /root\nPayload:\n"
        content = [
            {"type": "input_text", "text": heading},
            {"type": "encrypted_content", "encrypted_content": CIPHERTEXT},
        ]
        child._response("agent_message", author="/root", recipient=path, content=content)
        yield child

        self.file.now = child.file.now
        self._item("SubAgentActivity", kind="completed", **link)
        self._output(call_id, json.dumps({"message": "Wait completed.", "timed_out": False}))

    # Records

    def _start_turn(self) -> None:
        self._before_turn = (self.file.end(), self.usage)
        self._turn_id = self.file.new_id()
        self._turn_started = self.file.now
        self._event(
            "task_started",
            turn_id=self._turn_id,
            started_at=int(self.file.now.timestamp()),
            model_context_window=WINDOW,
            collaboration_mode_kind="default",
        )
        context = {
            "turn_id": self._turn_id,
            "cwd": str(self.project.path),
            "approval_policy": "on-request",
            "sandbox_policy": {"type": "workspace-write", "network_access": False},
            "model": self.model,
            "effort": "medium",
            "summary": "detailed",
        }
        self.file.write("turn_context", context)

    def _end_turn(self, kind: str, **outcome: object) -> None:
        started = milliseconds(self._turn_started)
        completed = milliseconds(self.file.now)
        times = {"started_at": started // 1000, "completed_at": completed // 1000}
        self._event(
            kind, turn_id=self._turn_id, **outcome, **times, duration_ms=completed - started
        )

    def _call(self, name: str, arguments: Json, **extra: str) -> str:
        self.file.wait(3.7)
        call_id = self.file.new_id("call_")
        encoded = json.dumps(arguments, ensure_ascii=False)
        self._response("function_call", name=name, **extra, arguments=encoded, call_id=call_id)
        return call_id

    def _output(self, call_id: str, output: str | list[Json]) -> None:
        self._response("function_call_output", call_id=call_id, output=output)
        self._count_tokens()

    def _finish_command(
        self, call_id: str, command: str, output: str, exit_code: int, seconds: float
    ) -> None:
        self._item(
            "CommandExecution",
            seconds,
            id=call_id,
            command=["/bin/bash", "-lc", command],
            cwd=self.project.path.as_uri(),
            parsed_cmd=[{"type": "unknown", "cmd": command}],
            source="unified_exec_startup",
            status="failed" if exit_code else "completed",
            aggregated_output=output,
            exit_code=exit_code,
            duration=_duration(seconds),
        )
        self._output(
            call_id,
            f"Chunk ID: {call_id[-6:]}\nWall time: {seconds:.4f} seconds\n"
            f"Process exited with code {exit_code}\nOriginal token count: {len(output) // 4}\n"
            f"Output:\n{output}",
        )

    def _count_tokens(self, context: int | None = None) -> None:
        self.usage = self.usage.after_response(context or self.usage.context + 1_370)
        self.file.write("event_msg", self.usage.token_count(self.file.now))

    def _item(self, kind: str, seconds: float = 0, /, **fields: object) -> None:
        started = milliseconds(self.file.now)
        self.file.wait(seconds)
        self._event(
            "item_completed",
            thread_id=self.id,
            turn_id=self._turn_id,
            item={"type": kind, "id": self.file.new_id(), **fields},
            started_at_ms=started,
            completed_at_ms=milliseconds(self.file.now),
        )

    def _event(self, kind: str, /, **fields: object) -> None:
        self.file.write("event_msg", {"type": kind, **fields})

    def _response(self, kind: str, /, **fields: object) -> None:
        self.file.write("response_item", {"type": kind, **fields})


def _duration(seconds: float) -> Json:
    secs, nanos = divmod(round(seconds * 1e9), 10**9)
    return {"secs": secs, "nanos": nanos}
