"""Short sessions: in a blog, in some deployment scripts, and in the other agents."""

from datetime import datetime, timedelta

from codex_browser.demo.agent_writers import Chat, write_claude, write_openclaw, write_opencode
from codex_browser.demo.sample_project import Edit, NewFile, Project, pytest_passing
from codex_browser.demo.sample_root import SampleRoot

SLUGS = """\
import re


def slugify(title):
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
"""

STYLE = """\
:root {
  --paper: #fdfcf8;
  --ink: #1f2328;
}

body {
  background: var(--paper);
  color: var(--ink);
  max-width: 42rem;
}
"""

DARK_STYLE = """\
@media (prefers-color-scheme: dark) {
  :root {
    --paper: #16181d;
    --ink: #d8dee9;
  }
}

"""

DOCKERFILE = """\
FROM python:3.12-slim
WORKDIR /app
COPY . .
RUN pip install -r requirements.txt
CMD ["python", "-m", "shop"]
"""

BACKUP = """\
#!/bin/bash
set -eu

pg_dump "$DATABASE_URL" | gzip > "/backups/shop-$(date +%F).sql.gz"
find /backups -name '*.sql.gz' -mtime +30 -delete
"""


def write_sessions(sample: SampleRoot) -> None:
    blog = sample.project("blog", {"slugs.py": SLUGS, "static/site.css": STYLE}, days_old=300)
    _add_dark_theme(sample, blog)
    _fix_chinese_slugs(sample, blog)
    infra = sample.project("infra", {"Dockerfile": DOCKERFILE, "backup.sh": BACKUP}, days_old=180)
    _speed_up_the_image(sample, infra)
    _review_backups(sample, infra)


def _add_dark_theme(sample: SampleRoot, blog: Project) -> None:
    session = sample.session(blog, timedelta(days=97, hours=4))
    session.rename("Dark theme without JavaScript")
    session.ask("Add a dark theme that follows the system setting. No JavaScript.")
    session.read("static/site.css")
    session.patch(Edit("static/site.css", "body {", DARK_STYLE + "body {"))
    session.commit("Follow the system's dark mode")
    session.answer("The colours were already variables, so one media query overrides both.")


def _fix_chinese_slugs(sample: SampleRoot, blog: Project) -> None:
    session = sample.session(blog, timedelta(days=1, hours=3))
    session.ask("中文标题生成的链接是空的，比如《连接池笔记》。帮我修一下，旧链接不能变。")
    session.read("slugs.py")
    session.patch(Edit("slugs.py", "[^a-z0-9]", r"[^a-z0-9\u4e00-\u9fff]"))
    session.run(
        """python -c 'from slugs import slugify; print(slugify("连接池笔记"))'""", "连接池笔记\n"
    )
    session.answer(
        "修好了。`slugify` 原来只保留英文字母和数字，汉字全被去掉了。\n\n"
        "纯英文标题的链接不变。**中英混合的标题会变**：`Python 笔记` 原来是 `python`，"
        "现在是 `python-笔记`，这类文章需要加重定向。",
        tokens=16_300,
    )


def _speed_up_the_image(sample: SampleRoot, infra: Project) -> None:
    session = sample.session(infra, timedelta(days=58, hours=1))
    session.rename("Speed up the Docker build")
    session.ask("Every build reinstalls all the dependencies, even for a one-line change.")
    session.read("Dockerfile")
    install = "RUN pip install -r requirements.txt\n"
    session.patch(
        Edit("Dockerfile", f"COPY . .\n{install}", f"COPY requirements.txt .\n{install}COPY . .\n"),
        NewFile(".dockerignore", ".git\n.venv\n__pycache__\n"),
    )
    session.commit("Cache the dependency layer")
    session.answer(
        "`COPY . .` came before the install, so any edit threw that layer away. Dependencies "
        "are now reinstalled only when `requirements.txt` changes.",
        tokens=21_800,
    )


def _review_backups(sample: SampleRoot, infra: Project) -> None:
    session = sample.session(infra, timedelta(hours=9), source="exec")
    session.ask("Review backup.sh for ways it could fail silently. Do not edit it.")
    session.read("backup.sh")
    session.run("bash -c 'set -eu; false | gzip > /dev/null; echo survived'", "survived\n")
    session.answer(
        "Without `set -o pipefail`, a failed `pg_dump` still leaves a valid, empty archive and "
        "the script exits 0. The next line then deletes old backups, so after 30 bad nights "
        "no good one is left.",
        tokens=14_700,
    )


OPUS = "claude-opus-4-5"
SONNET = "anthropic/claude-sonnet-4-5"


def write_other_agents(sample: SampleRoot) -> None:
    """Write the other agents' sessions, each after Codex's last one in its repository."""
    shop, billing, blog, infra = (
        Project(sample.projects / name) for name in ("shop", "billing", "blog", "infra")
    )
    homes = sample.homes
    now = sample.now
    write_claude(homes["claude-code"], _explain_webhooks(shop, now - timedelta(days=12, hours=2)))
    write_claude(homes["claude-code"], _fix_backups(infra, now - timedelta(hours=7)))
    write_opencode(homes["opencode"], _time_out(billing, now - timedelta(days=2, hours=1)))
    write_opencode(homes["opencode"], _find_moved_posts(blog, now - timedelta(days=1, hours=1)))
    chat = _ask_about_backups(infra, now - timedelta(hours=8))
    write_openclaw(homes["openclaw"], chat, "agent:ops:main")
    chat = _ask_about_release(billing, now - timedelta(days=1, hours=20))
    write_openclaw(homes["openclaw"], chat, "agent:billing:telegram:group:-1001234567890")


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
    chat.run("pytest -q", pytest_passing(2, 0.06))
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
    chat.run("pytest -q", pytest_passing(2, 0.07))
    chat.run("git grep -l NUMERIC", exit_code=1)
    chat.answer("Not yet. The tests pass, but nothing changes the type of the amount columns.")
    return chat
