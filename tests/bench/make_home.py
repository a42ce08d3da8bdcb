"""Write a synthetic Codex home for benchmarks, the same for the same arguments and Python.

    python -m tests.bench.make_home OUT/.codex --sessions 2000 --giant-mb 200    # the standard home

File sizes and the share of bytes by content follow 686 sessions from public repositories. Half the
sessions are legacy with direct tool calls, half paginated with code-mode calls. Text is cut from
this Python's standard library, with renamed identifiers and fresh hashes, so the vocabulary keeps
growing. One session in 25 is a fork, and one in 25 is compressed.
`needles.json` in the home lists queries and the one session that each must rank first.
"""

import argparse
import base64
import json
import os
import random
import re
import sysconfig
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TextIO

from codex_browser.sources.jsonl import zstd

WINDOW = 258_400
ONE_IN = 25  # sessions is a fork, and as many are compressed
FIRST_DAY = datetime(2026, 1, 5, tzinfo=UTC)
REPOS = ["shop", "billing", "gateway", "mobile", "infra", "docs", "ml-pipeline", "dashboard"]
FOREIGN = [
    "Виправ помилку в кошику.",
    "Проверь схему базы.",
    "请修复登录页面的错误。",
    "テストを直して。",
]

# Where it is planted, the planted text, and the queries that must find it.
NEEDLES = [
    ("prompt", "Rewrite the quokkamiddleware chain", ["quokkamiddleware", "quokkamiddlewrae"]),
    ("prompt", "Запусти Оркестрацию вручную", ["ОРКЕСТРАЦИЮ", "оркестрация"]),
    ("prompt", "为什么数据库连接池会泄漏", ["连接池", "泄漏", "漏"]),
    ("answer", "See the Zürichsee résumé", ["zurichsee", "ZÜRICHSEE"]),
    ("answer", "I renamed parseWombatHeader", ["WombatHead", "ombathea"]),
    ("command", "deploy --target=zanzibar-7", ["zanzibar", "--target=zanzibar-7"]),
    ("patch", "narwhal_retry_budget = 3", ["narwhal_retry_budget", "narwhal retry"]),
    ("output", "error: EPLATYPUS at pool.js:88", ["eplatypus", '"EPLATYPUS at pool.js"']),
]


class Text:
    def __init__(self, rng: random.Random) -> None:
        root = Path(sysconfig.get_path("stdlib"))
        files = sorted(p for p in root.rglob("*.py") if "site-packages" not in p.parts)
        self.rng = rng
        self.source = "".join(p.read_bytes().decode("ascii", "ignore") for p in files)
        self.comments = " ".join(re.findall(r"# ([A-Za-z][A-Za-z ,.']{30,})\n", self.source))
        self.words = sorted(set(re.findall(r"\b[a-z]{4,9}\b", self.comments)))

    def cut(self, pool: str, size: float) -> str:
        start = self.rng.randrange(len(pool) - int(size))
        return pool[start : start + int(size)]

    def prose(self, median: int) -> str:
        return self.cut(self.comments, min(8000, 20 + median * self.rng.lognormvariate(0, 0.9)))

    def name(self) -> str:
        return self.rng.choice(self.words) + self.rng.choice(self.words).title()

    def output(self) -> str:
        code = self.cut(self.source, min(46_000, 2100 * self.rng.lognormvariate(0, 1.4)))
        text = f"{self.rng.randbytes(6).hex()} {code.replace('self', self.name())}"
        return text + ("\n✓ done → 完成" if len(text) % 8 == 0 else "")  # as test runners print

    def cipher(self, size: int) -> str:
        return base64.b64encode(self.rng.randbytes(size)).decode()


class Rollout:
    def __init__(self, out: TextIO, text: Text, thread: str, start: datetime, paged: bool) -> None:
        self.out, self.text, self.rng = out, text, text.rng
        self.thread, self.now, self.paged = thread, start, paged
        self.cwd = f"/home/dev/projects/{self.rng.choice(REPOS)}"
        self.size = self.ordinal = self.billed = 0
        self.used, self.turn_id = 12_000, ""

    def write(self, kind: str, /, **payload: Any) -> None:
        self.now += timedelta(milliseconds=self.rng.randrange(2000))
        record: dict[str, Any] = {"timestamp": stamp(self.now)}
        record |= {"ordinal": self.ordinal} if self.paged else {}
        record |= {"type": kind, "payload": payload}
        line = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
        self.size += self.out.write(line + "\n")
        self.ordinal += 1

    def item(self, kind: str, **fields: Any) -> None:
        item = {"type": kind, "id": f"item-{self.ordinal}", **fields}
        where = {"thread_id": self.thread, "turn_id": self.turn_id}
        self.write("event_msg", type="item_completed", **where, item=item)

    def message(self, role: str, text: str) -> None:
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        self.write("response_item", type="message", role=role, content=[part])

    def header(self, **origin: Any) -> None:
        self.write(
            "session_meta", id=self.thread, timestamp=stamp(self.now), cwd=self.cwd,
            originator="codex-tui", cli_version="0.177.3" if self.paged else "0.147.0",
            source="cli", model_provider="openai",
            base_instructions={"text": self.text.comments[:18_000]},
            history_mode="paginated" if self.paged else "legacy",
            git={"commit_hash": self.rng.randbytes(20).hex(), "branch": "main"}, **origin,
        )  # fmt: skip

    def fork(self, source: "Rollout") -> None:
        """A paginated fork points into its source's file, and a legacy one copies it."""
        self.cwd, self.billed = source.cwd, source.billed
        path = Path(source.out.name)
        if self.paged:
            self.ordinal = source.ordinal
            base = {"thread_id": source.thread, "end_ordinal_exclusive": source.ordinal}
            base |= {"end_byte_offset": path.stat().st_size}
            self.header(forked_from_id=source.thread, history_base=base)
        else:
            self.header(forked_from_id=source.thread)
            self.size += self.out.write(path.read_text(encoding="utf-8"))

    def instructions(self) -> None:
        self.message("developer", self.text.comments[18_000:42_000])
        rules = "<INSTRUCTIONS>\nAlways axolotlify.\n</INSTRUCTIONS>"
        self.message("user", f"# AGENTS.md instructions for {self.cwd}\n\n{rules}")
        self.message(
            "user", f"<environment_context>\n<cwd>{self.cwd}</cwd>\n</environment_context>"
        )

    def tokens(self) -> None:
        self.used += self.rng.randrange(200, 3000)
        if self.used > WINDOW * 0.9:
            sealed = {"type": "compaction", "encrypted_content": self.text.cipher(25_000)}
            self.write("compacted", message="", replacement_history=[sealed])
            self.used = 25_000
        self.billed += self.used
        info = {"total_token_usage": usage(self.billed), "last_token_usage": usage(self.used)}
        limits = {"primary": {"used_percent": 4.5, "window_minutes": 300, "resets_at": 1798220220}}
        info |= {"model_context_window": WINDOW}
        self.write("event_msg", type="token_count", info=info, rate_limits=limits)

    def say(self, text: str, phase: str) -> None:
        if self.paged:
            self.item("AgentMessage", content=[{"type": "Text", "text": text}], phase=phase)
        else:
            self.write("event_msg", type="agent_message", message=text, phase=phase)
        self.message("assistant", text)

    def run(self, command: str, output: str) -> None:
        call = {"call_id": f"call_{self.rng.randbytes(9).hex()}"}
        arguments, code = json.dumps({"cmd": command}), int(self.rng.random() < 0.1)
        if not self.paged:
            head = "Chunk ID: a1\nWall time: 0.1 seconds\n"
            head += f"Process exited with code {code}\nOutput:\n"
            self.write("response_item", type="function_call", name="exec_command",
                       arguments=arguments, **call)  # fmt: skip
            self.write("response_item", type="function_call_output", **call, output=head + output)
            return
        script = f"text((await tools.exec_command({arguments})).output);"
        self.write("response_item", type="custom_tool_call", **call, name="exec", input=script)
        self.item(
            "CommandExecution", id=f"exec-{new_id(self.rng, self.now)}",
            command=["/bin/bash", "-lc", command], cwd=f"file://{self.cwd}",
            status="failed" if code else "completed", aggregated_output=output, exit_code=code,
            duration={"secs": 0, "nanos": 10**8},
        )  # fmt: skip
        printed = ["Script completed\nWall time 0.1 seconds\nOutput:\n", output]
        parts = [{"type": "input_text", "text": text} for text in printed]
        self.write("response_item", type="custom_tool_call_output", **call, output=parts)

    def patch(self, content: str) -> None:
        call = {"call_id": f"call_{self.rng.randbytes(9).hex()}"}
        path = f"src/{self.text.name()}.py"
        added = "".join(f"+{line}\n" for line in content.split("\n"))
        body = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
        changes = {f"{self.cwd}/{path}": {"type": "add", "content": content + "\n"}}
        done = f"Success. Updated the following files:\nA {path}\n"
        self.write("response_item", type="custom_tool_call", **call, name="apply_patch", input=body)
        if self.paged:
            self.item("FileChange", id=call["call_id"], changes=changes, status="completed")
        else:
            self.write("event_msg", type="patch_apply_end", **call, success=True, changes=changes)
        self.write("response_item", type="custom_tool_call_output", **call, output=done)

    def turn(self, planted: dict[str, str]) -> None:
        rng, text = self.rng, self.text
        self.turn_id = new_id(rng, self.now)
        self.write("event_msg", type="task_started", turn_id=self.turn_id)
        self.write("turn_context", turn_id=self.turn_id, cwd=self.cwd, model="gpt-5.5",
                   approval_policy="on-request",
                   developer_instructions=text.comments[:4000])  # fmt: skip
        prompt = text.prose(75) + (f" {rng.choice(FOREIGN)}" if rng.random() < 0.1 else "")
        prompt = planted.get("prompt", prompt)
        self.message("user", prompt)
        if self.paged:
            self.item("UserMessage", content=[{"type": "text", "text": prompt}])
        else:
            self.write("event_msg", type="user_message", message=prompt, images=[])
        for _ in range(rng.randrange(1, 14)):
            self.write("response_item", type="reasoning", summary=[],
                       encrypted_content=text.cipher(900))  # fmt: skip
            if rng.random() < 0.35:
                self.say(text.prose(160), "commentary")
            if rng.random() < 0.15:
                self.patch(text.cut(text.source, 1200))
            else:
                self.run(f"rg -n {text.name()} src/{rng.choice(text.words)}", text.output())
            self.tokens()
        if "command" in planted:
            self.run(planted["command"], "")
        if "output" in planted:
            padding = [text.cut(text.source, 40_000) for _ in range(2)]
            self.run("make test", f"\n{planted['output']}\n".join(padding))
        if "patch" in planted:
            self.patch(planted["patch"])
        answer = planted.get("answer", f"## Done\n\n{text.prose(500)}\n\n- `{text.name()}`")
        self.say(answer, "final_answer")
        self.write("event_msg", type="task_complete", turn_id=self.turn_id,
                   last_agent_message=answer)  # fmt: skip


def stamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def usage(total: int) -> dict[str, int]:
    parts = {"input_tokens": total - 400, "cached_input_tokens": total // 2, "output_tokens": 400}
    return parts | {"reasoning_output_tokens": 100, "total_tokens": total}


def new_id(rng: random.Random, time: datetime) -> str:
    millis = int(time.timestamp() * 1000)
    return str(uuid.UUID(int=millis << 80 | 7 << 76 | 2 << 62 | rng.getrandbits(62)))


def compress(path: Path) -> Path:
    compressed = path.with_name(f"{path.name}.zst")
    compressed.write_bytes(zstd.compress(path.read_bytes()))
    path.unlink()
    return compressed


def make_home(home: Path, sessions: int = 2000, giant_mb: int = 0, seed: int = 1) -> None:
    home.mkdir(parents=True)
    rng = random.Random(seed)
    text = Text(rng)
    giant, *hosts = rng.sample(range(sessions), len(NEEDLES) + 1)
    needles = dict(zip(hosts, NEEDLES, strict=True))
    report: dict[str, Any] = {"giant": None, "absent": ["axolotlify"], "queries": {}}
    forkable: dict[bool, Rollout] = {}  # the latest of each format
    for number in range(sessions):
        start = FIRST_DAY + timedelta(days=300 * number / sessions)
        thread = new_id(rng, start)
        size = min(30e6, rng.lognormvariate(12.52, 1.25))
        if number == giant and giant_mb:
            size, report["giant"] = giant_mb * 1e6, thread
        path = home / f"sessions/{start:%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{thread}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        is_plain = number != giant and number not in needles
        with path.open("w", encoding="utf-8") as out:
            rollout = Rollout(out, text, thread, start, paged=number % 2 == 1)
            if is_plain and number % ONE_IN == ONE_IN - 1 and rollout.paged in forkable:
                rollout.fork(forkable.pop(rollout.paged))
            else:
                rollout.header()
                rollout.instructions()
            rollout.turn({})
            while rollout.size < size:
                rollout.turn({})
            if number in needles:
                where, planted, queries = needles[number]
                rollout.turn({where: planted})
                report["queries"] |= dict.fromkeys(queries, thread)
        if is_plain and number % ONE_IN == 0:
            path = compress(path)
        elif is_plain:
            forkable[rollout.paged] = rollout
        os.utime(path, (rollout.now.timestamp(),) * 2)
    listing = json.dumps(report, ensure_ascii=False, indent=1)
    (home / "needles.json").write_text(listing, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--sessions", type=int, default=2000, help="at least 10")
    parser.add_argument("--giant-mb", type=int, default=0, help="size of one very long session")
    parser.add_argument("--seed", type=int, default=1)
    make_home(**vars(parser.parse_args()))
