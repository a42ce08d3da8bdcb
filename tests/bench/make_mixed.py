"""Write a person's home folder with all four agents in it, for benchmarks.

    python -m tests.bench.make_mixed OUT 1

At scale 1 each agent has 500 sessions, one Claude Code transcript has 200 MB, and OpenCode's
database has 1 GB. `made.json` names the sessions that the benchmark appends to.
"""

import json
import random
import sqlite3
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

from codex_browser.demo.agent_writers import Chat, write_claude, write_openclaw, write_opencode
from codex_browser.demo.sample_root import homes_under
from tests.bench.make_home import FIRST_DAY, REPOS, Text, make_home

MODEL = "claude-sonnet-4-5"
USUAL_BYTES = 100_000
# As OpenCode sets its own database up.
TUNING = """
CREATE UNIQUE INDEX session_key ON session (id);
CREATE UNIQUE INDEX message_key ON message (id);
CREATE UNIQUE INDEX part_key ON part (id);
CREATE INDEX message_of_session ON message (session_id, time_created, id);
CREATE INDEX part_of_message ON part (message_id, id);
CREATE INDEX part_of_session ON part (session_id);
PRAGMA journal_mode = WAL;
"""


def chat_of(text, number, model, output_bytes):
    project = SimpleNamespace(path=Path("/home/dev", text.rng.choice(REPOS)), branch="main")
    # All in the past: a prompt that is older than its session reads as one that a fork inherited.
    chat = Chat(project, FIRST_DAY + timedelta(hours=4 * number), model, text.name())
    while output_bytes > 0:
        chat.ask(text.prose(75))
        for _ in range(text.rng.randrange(1, 14)):
            chat.run(f"rg -n {text.name()}", output := text.output())
            output_bytes -= len(output)
        chat.answer(text.prose(500))
    return chat


def make_mixed(root, scale):
    homes, count = homes_under(root), max(10, int(500 * scale))
    make_home(homes["codex"], count)
    text = Text(random.Random(2))
    for number in range(count):
        chat = chat_of(text, number, f"anthropic/{MODEL}", USUAL_BYTES)
        write_openclaw(homes["openclaw"], chat, f"agent:main:bench-{number}")
        chat = chat_of(text, count + number, f"anthropic/{MODEL}", 0.83e9 * scale / count)
        write_opencode(homes["opencode"], chat)
        # A transcript has each output twice.
        size = 85e6 * scale if number == count - 1 else USUAL_BYTES
        write_claude(homes["claude-code"], giant := chat_of(text, 2 * count + number, MODEL, size))
    with closing(sqlite3.connect(homes["opencode"] / "opencode.db")) as connection:
        connection.executescript(TUNING)
        (latest,) = connection.execute("SELECT max(id) FROM session").fetchone()
    made = {"sessions": 4 * count, "claude-code": giant.id, "opencode": latest}
    (root / "made.json").write_text(json.dumps(made))


if __name__ == "__main__":
    make_mixed(Path(sys.argv[1]), float(sys.argv[2]))
