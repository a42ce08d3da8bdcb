"""Short sessions in a blog and in some deployment scripts."""

from datetime import timedelta

from codex_browser.demo.patches import Edit, NewFile
from codex_browser.demo.project import Project
from codex_browser.demo.stage import Stage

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


def tell(stage: Stage) -> None:
    blog = stage.project("blog", {"slugs.py": SLUGS, "static/site.css": STYLE}, days_old=300)
    _add_dark_theme(stage, blog)
    _fix_chinese_slugs(stage, blog)
    infra = stage.project("infra", {"Dockerfile": DOCKERFILE, "backup.sh": BACKUP}, days_old=180)
    _speed_up_the_image(stage, infra)
    _review_backups(stage, infra)


def _add_dark_theme(stage: Stage, blog: Project) -> None:
    session = stage.session(blog, timedelta(days=97, hours=4))
    session.rename("Dark theme without JavaScript")
    session.ask("Add a dark theme that follows the system setting. No JavaScript.")
    session.read("static/site.css")
    session.patch(Edit("static/site.css", "body {", DARK_STYLE + "body {"))
    session.commit("Follow the system's dark mode")
    session.answer("The colours were already variables, so one media query overrides both.")


def _fix_chinese_slugs(stage: Stage, blog: Project) -> None:
    session = stage.session(blog, timedelta(days=1, hours=3))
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


def _speed_up_the_image(stage: Stage, infra: Project) -> None:
    session = stage.session(infra, timedelta(days=58, hours=1))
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


def _review_backups(stage: Stage, infra: Project) -> None:
    session = stage.session(infra, timedelta(hours=9), source="exec")
    session.ask("Review backup.sh for ways it could fail silently. Do not edit it.")
    session.read("backup.sh")
    session.run("bash -c 'set -eu; false | gzip > /dev/null; echo survived'", "survived\n")
    session.answer(
        "Without `set -o pipefail`, a failed `pg_dump` still leaves a valid, empty archive and "
        "the script exits 0. The next line then deletes old backups, so after 30 bad nights "
        "no good one is left.",
        tokens=14_700,
    )
