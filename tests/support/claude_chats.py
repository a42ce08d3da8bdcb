"""Small Claude Code transcripts, written by hand."""

import json
import shutil
import uuid


class Chat:
    """A small transcript in Claude Code's usual home."""

    def __init__(self, home, prompt, parent=None, cwd="/shop"):
        self.cwd = str(cwd)
        self.home = home
        self.parent = parent
        self.last = None
        self.id = uuid.uuid4().hex[:8] if parent else str(uuid.uuid4())
        self.path = home / "projects" / "-shop" / f"{self.id}.jsonl"
        if parent:
            self.path = parent.folder / "subagents" / f"agent-{self.id}.jsonl"
        self.folder = parent.folder if parent else self.path.with_suffix("")
        self.turn(prompt)

    def add(self, role, content):
        record = {
            "type": role,
            "uuid": str(uuid.uuid4()),
            "parentUuid": self.last,
            "sessionId": (self.parent or self).id,
            "cwd": self.cwd,
            "timestamp": "2026-03-01T10:00:00.000Z",
            "message": {"role": role, "content": content},
        }
        self.last = record["uuid"]
        self.note(**record)

    def note(self, **record):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            print(json.dumps({"sessionId": self.id} | record), file=file)

    def turn(self, prompt, long_output=None):
        self.add("user", prompt)
        if long_output:
            call = f"toolu_{uuid.uuid4().hex}"
            output = self.folder / "tool-results" / f"{call}.txt"
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(long_output)
            said = f"<persisted-output>\nOutput too large (1KB). Full output saved to: {output}\n"
            use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": "make"}}
            self.add("assistant", [use])
            self.add("user", [{"type": "tool_result", "tool_use_id": call, "content": said}])
        self.add("assistant", [{"type": "text", "text": "Done."}])

    def sweep(self):
        self.path.unlink()
        if not self.parent:
            shutil.rmtree(self.folder, ignore_errors=True)
