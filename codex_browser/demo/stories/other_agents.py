"""Loose ends of the Codex sessions, taken up in Claude Code, OpenCode and OpenClaw."""

from datetime import datetime, timedelta

from codex_browser.demo import pytest_output
from codex_browser.demo.agents import claude, openclaw, opencode
from codex_browser.demo.chat import Chat
from codex_browser.demo.patches import Edit
from codex_browser.demo.project import Project
from codex_browser.demo.stage import Stage

OPUS, SONNET = "claude-opus-4-5", "anthropic/claude-sonnet-4-5"


def tell(stage: Stage) -> None:
    """Each change comes after Codex's last session in its repository."""
    shop, billing, blog, infra = (
        Project(stage.projects / name) for name in ("shop", "billing", "blog", "infra")
    )
    homes, now = stage.homes, stage.now
    claude.write(homes["claude-code"], _explain_webhooks(shop, now - timedelta(days=12, hours=2)))
    claude.write(homes["claude-code"], _fix_backups(infra, now - timedelta(hours=7)))
    opencode.write(homes["opencode"], _time_out(billing, now - timedelta(days=2, hours=1)))
    opencode.write(homes["opencode"], _find_moved_posts(blog, now - timedelta(days=1, hours=1)))
    chat = _ask_about_backups(infra, now - timedelta(hours=8))
    openclaw.write(homes["openclaw"], chat, "agent:ops:main")
    chat = _ask_about_release(billing, now - timedelta(days=1, hours=20))
    openclaw.write(homes["openclaw"], chat, "agent:billing:telegram:group:-1001234567890")


def _explain_webhooks(shop: Project, start: datetime) -> Chat:
    chat = Chat(shop, start, OPUS)
    chat.ask("A merchant asks how long we wait for their server. Draft a reply for support.")
    chat.run("grep -n 'DELAYS =' payments/webhooks.py", "6:DELAYS = (0, 1, 4, 16)\n")
    chat.answer(
        "> We try four times within about half a minute. If your server is down for longer, "
        "fetch the missed events from the dashboard."
    )
    return chat


def _fix_backups(infra: Project, start: datetime) -> Chat:
    chat = Chat(infra, start, OPUS, "Make the backup fail loudly")
    attempt = "DATABASE_URL=postgres://nowhere bash backup.sh"
    error = 'pg_dump: error: could not translate host name "nowhere"\n'
    chat.ask("Tuesday's dump was empty and nobody was told. Make backup.sh stop when that happens.")
    chat.run(attempt, error)
    chat.edit(Edit("backup.sh", "set -eu\n", "set -euo pipefail\n"))
    chat.run(attempt, error, exit_code=1)
    chat.answer("It now exits 1 when the dump fails, before any old archive is deleted.")
    chat.ask("Good. Commit it.")
    chat.commit("Stop the backup when the dump fails")
    chat.answer("Committed. Cron mails any failure, so you will hear of the next one.")
    return chat


def _time_out(billing: Project, start: datetime) -> Chat:
    chat = Chat(billing, start, SONNET, "Give up on an unreachable database")
    chat.ask("With the VPN off, billing hangs for minutes at start. Make it give up sooner.")
    chat.edit(Edit("billing/db.py", "=None)", "=None, connect_timeout=5)"))
    chat.run("pytest -q", pytest_output.passing(2, 0.06))
    chat.commit("Give up connecting after five seconds")
    chat.answer("`connect` now fails after 5 seconds, and names the host that did not answer.")
    return chat


def _find_moved_posts(blog: Project, start: datetime) -> Chat:
    chat = Chat(blog, start, SONNET, "Posts that need a redirect")
    chat.ask("Which published posts get another address from the change to slugs.py?")
    chat.run(
        r"curl -s localhost:8000/titles.txt | grep -P '\p{Han}' | grep '[A-Za-z]'",
        "Python 笔记\nGit 入门\n",
    )
    chat.answer("Two: `/python` becomes `/python-笔记`, and `/git` becomes `/git-入门`.")
    return chat


def _ask_about_backups(infra: Project, start: datetime) -> Chat:
    chat = Chat(infra, start, SONNET)
    chat.ask("On the train. Are this week's backups all right?")
    chat.run("du -h /backups/* | tail -3 | cut -f1", "412M\n4.0K\n415M\n")
    chat.answer("Last night's is fine, at 415 MB. Tuesday's is 4 KB, so it holds nothing.")
    chat.ask("Ouch. Leave it, I'll fix the script at my desk.")
    chat.answer("Nothing was changed.")
    return chat


def _ask_about_release(billing: Project, start: datetime) -> Chat:
    chat = Chat(billing, start, SONNET, "Can billing ship today?")
    chat.ask("@shop_bot can billing ship today?")
    chat.run("pytest -q", pytest_output.passing(2, 0.07))
    chat.run("git grep -l NUMERIC", exit_code=1)
    chat.answer("Not yet. The tests pass, but nothing changes the type of the amount columns.")
    return chat
