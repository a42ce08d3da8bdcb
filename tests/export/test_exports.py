"""Markdown, JSON and HTML, the last in a real browser."""

import json
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from markdown_it import MarkdownIt

from tests.support.cli import run_here
from tests.support.rollouts import Rollout

NESTED = "Use this:\n\n````md\n```py\nprint(1)\n```\n````"


@pytest.fixture
def session(home_dir):
    rollout = Rollout(home_dir)
    command = "cat README.md", "# Title\n```sh\nmake\n```\n", 0
    rollout.turn("First prompt.", NESTED, [command], reasoning="Thinking.", tokens=60_000)
    rollout.turn("Second prompt.", "Cut off:\n```py\nx = 1", patches={"a.py": "new\n"})
    return rollout.turn("Third prompt.", tokens=131_000).id


def test_nested_and_unclosed_fences_stay_inside_their_message(session, cli):
    tokens = MarkdownIt().parse(cli("export", session, "--format", "md").stdout)
    fences = [token.content for token in tokens if token.type == "fence"]
    assert {"```py\nprint(1)\n```\n", "# Title\n```sh\nmake\n```\n", "x = 1\n"} <= set(fences)
    headings = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    assert headings == ["First prompt.", "Turn 1", "Turn 2", "Turn 3"]


@pytest.mark.parametrize("format_name", ["md", "html", "json"])
def test_detail_and_range_choose_what_is_in(session, cli, format_name):
    def has(*flags):
        text = cli("export", session, "--format", format_name, *flags).stdout
        return [word in text for word in ("cat README.md", "Thinking.", "Second prompt", "Third")]

    assert has("--detail", "chat") == [False, False, True, True]
    assert has() == [True, False, True, True]
    assert has("--detail", "full", "--turns", "1-2") == [True, True, True, False]


def test_json_is_what_show_gives_with_every_entry_added(session, cli):
    exported, shown = cli("export", session, "--format", "json"), cli("show", session, "--json")
    turns = exported.json["turns"]
    assert turns[1]["entries"][1]["changes"][0]["diff"] == "@@ -0,0 +1,1 @@\n+new\n"
    assert [{k: v for k, v in t.items() if k != "entries"} for t in turns] == shown.json["turns"]


def test_no_file_is_overwritten_unasked(session, cli, tmp_path):
    target = tmp_path / "out.json"
    target.write_text("mine")
    done = cli("export", session, "-o", target, check=False)
    assert (done.returncode, "--force" in done.stderr, target.read_text()) == (1, True, "mine")
    cli("export", session, "-o", target, "--force")
    assert json.loads(target.read_text())["id"] == session


def test_force_writes_through_links_and_pipes(session, cli, tmp_path):
    real, twin, pipe = tmp_path / "real.md", tmp_path / "twin.md", tmp_path / "pipe"
    real.write_text("old")
    twin.write_text("old")
    (tmp_path / "soft.md").symlink_to("real.md")
    (tmp_path / "dangling.md").symlink_to("new.md")
    (tmp_path / "hard.md").hardlink_to(twin)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), encoding="utf-8") as reader:
        for name in ("soft.md", "dangling.md", "hard.md", "pipe"):
            cli("export", session, "-o", tmp_path / name, "--force")
        piped = reader.read()
    assert piped.startswith("# First prompt.") and pipe.is_fifo()
    assert real.read_text() == twin.read_text() == (tmp_path / "new.md").read_text() == piped
    assert (tmp_path / "new.md").stat().st_mode & 0o777 == 0o600


def test_force_never_writes_over_a_session(session, cli, home_dir, tmp_path):
    other, foreign = Rollout(home_dir).rename("Mine").path, Rollout(tmp_path / "elsewhere").path
    (tmp_path / "soft.md").symlink_to(other)
    (tmp_path / "hard.md").hardlink_to(other)
    names = home_dir / "session_index.jsonl"
    for target in (other, foreign, names, tmp_path / "soft.md", tmp_path / "hard.md"):
        before = target.read_bytes()
        done = cli("export", session, "--format", "md", "-o", target, "--force", check=False)
        assert (done.returncode, target.read_bytes()) == (1, before)
        assert "a session's own file" in done.stderr


IMAGES = [
    "See ![i](https://example.com/a.png)",
    "[![badge](//example.com/a.svg)](https://example.com)",
    "![full][later] and ![later][] and ![later]",
    "[later]: https://example.com/a.png",
    "<img src=https://example.com/a.png>",
    "text <IMG\nSRC='https://example.com/a.png'>",
    '<video poster="https://example.com/a.png"></video>',
    "| a | b |\n|---|---|\n| `x | ![i](https://example.com/a.png) ` |",
    f"{'> ' * 30}![i](https://example.com/a.png)",
    "`` ` `` ![i](https://example.com/a.png) `",
]


def test_markdown_loads_no_image(home_dir, cli):
    rollout = Rollout(home_dir, branch=IMAGES[0]).rename(IMAGES[0])
    for text in IMAGES:
        rollout.turn(text, text, [(text, text, 0)], {text: text}, text)
    code = "Use `vec![1]` or `<img>`, see <https://example.com>:\n\n```md\n![i](a.png)\n```"
    rollout.turn("And code?", code)
    exported = cli("export", rollout.id, "--detail", "full").stdout
    for viewer in (MarkdownIt(), MarkdownIt("js-default", {"html": True})):
        assert not re.search("<img|<video", viewer.render(exported), re.IGNORECASE)
    assert all(text in exported for text in IMAGES)
    assert f"**Codex**\n\n{code}\n" in exported


def test_a_format_outranks_the_json_flag_and_says_so(session, cli):
    done = cli("export", session, "--json", "--format", "html")
    assert done.stdout.startswith("<!doctype html>") and "overrides --json" in done.stderr


def test_the_clipboard_gets_it_or_its_absence_is_named(session, cli, tmp_path):
    missing = cli("export", session, "--clipboard", env={"PATH": tmp_path}, check=False)
    assert (missing.returncode, "no clipboard" in missing.stderr) == (1, True)
    (tmp_path / "pbcopy").write_text(f"#!/bin/sh\n{shutil.which('cat')} > {tmp_path}/copied\n")
    (tmp_path / "pbcopy").chmod(0o755)
    cli("export", session, "--clipboard", env={"PATH": tmp_path})
    assert (tmp_path / "copied").read_text() == cli("export", session).stdout


@pytest.fixture
def listener():
    """A server on loopback that notes what is asked of it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def in_browser(page):
    """The document once Chromium has loaded it and run whatever it would."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    flags = [
        "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
        "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={page.parent}/profile", "--dump-dom",
    ]  # fmt: skip
    done = subprocess.run(["chromium", *flags, page.as_uri()], capture_output=True, timeout=120)
    return done.stdout.decode()


@pytest.mark.slow
def test_session_text_runs_and_loads_nothing_in_a_browser(home_dir, cli, tmp_path, listener):
    url = f"http://127.0.0.1:{listener.server_port}"
    nasty = (
        "</title></pre></summary><script>document.documentElement.id='r'+'an'</script>"
        f'<img src="{url}/img"><link rel=stylesheet href="{url}/css"> ![x]({url}/md) '
        "[click](javascript:alert(1))"
    )
    control = tmp_path / "control.html"
    control.write_text(nasty)
    assert 'id="ran"' in in_browser(control) and "/img" in listener.asked
    listener.asked.clear()

    rollout = Rollout(home_dir, branch=nasty, model=nasty).rename(nasty)
    rollout.turn(nasty, nasty, [(nasty, nasty, 1)], {nasty: nasty}, nasty, tokens=60_000)
    cli("export", rollout.id, "--detail", "full", "-o", tmp_path / "page.html")
    document = in_browser(tmp_path / "page.html")
    assert listener.asked == []
    assert 'id="ran"' not in document
    assert not re.search(r'<(script|img|link)|href="javascript', document)
    assert document.count("&lt;script&gt;") >= 8
    assert "<details" in document and "<ins>" in document


def test_a_page_opens_with_the_outcome_the_turns_and_the_net_change(home_dir):
    rollout = Rollout(home_dir).turn("One.", "First.", patches={"one.py": "PASSWORD=hunter2222\n"})
    rollout.turn("Two.", "It **works**.", patches={"two.py": "b\n"})

    def opening(*flags):
        page = run_here("export", rollout.id, "--format", "html", *flags).stdout
        return page.partition("<body>")[2].partition('<section class="turn')[0]

    whole = opening()
    parts = ["<strong>works</strong>", 'href="#turn-1">One.', "Net change", "one.py", "<ins>+b"]
    assert sorted(parts, key=whole.index) == parts
    assert "hunter2222" not in whole
    assert "one.py" not in opening("--turns", "2")
    assert "Net change" not in opening("--detail", "chat")
