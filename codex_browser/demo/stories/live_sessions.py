"""The sessions that are open while the demo is: one waits, one has finished and one works."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from codex_browser.base import processes, system
from codex_browser.demo.codex_session import Session
from codex_browser.demo.sample_project import Edit, NewFile, Project, pytest_passing
from codex_browser.demo.sample_root import SampleRoot
from codex_browser.model import Home
from codex_browser.sources.presence import Note, write_note

FEED = """\
from slugs import slugify

LATEST = 10


def feed(posts):
    latest = sorted(posts, key=lambda post: post.date, reverse=True)[:LATEST]
    items = "".join(item(post) for post in latest)
    return f'<rss version="2.0"><channel>{items}</channel></rss>'


def item(post):
    return f"<item><title>{post.title}</title><link>/{slugify(post.title)}</link></item>"
"""


@contextmanager
def open_sessions(sample: SampleRoot, home: Home) -> Iterator[None]:
    """Write the sessions, and leave the signs of a running Codex until the block ends."""
    waiting = _wait_for_approval(sample)
    sessions = [waiting, _add_a_feed(sample), _shrink_the_image(sample)]
    locks = sample.home / "thread-writer-locks"
    locks.mkdir(exist_ok=True)
    with ExitStack() as held:
        for session in sessions:
            path = locks / f"{session.id}.lock"
            system.lock(held.enter_context(path.open("wb")).fileno())
            opened_at = session.file.started.timestamp()
            os.utime(path, (opened_at, opened_at))
        started_at = processes.started_at(os.getpid()) or 0
        asked_at = waiting.file.now.timestamp()
        write_note(home, waiting.id, Note("waiting", asked_at, os.getpid(), started_at, started_at))
        yield


def _session(sample: SampleRoot, project_name: str, minutes_ago: float) -> Session:
    project = Project(sample.projects / project_name)
    project.find_head()
    return sample.session(project, timedelta(minutes=minutes_ago))


def _wait_for_approval(sample: SampleRoot) -> Session:
    """Be the latest session, on which the cursor starts while the others are still being read."""
    session = _session(sample, "billing", minutes_ago=2)
    session.rename("Add a connection pool")
    session.ask("Month-end opens hundreds of connections. Put a pool in front of the database.")
    session.read("billing/db.py")
    session.patch(Edit("requirements.txt", "pytest==", "psycopg-pool==3.2.4\npytest=="))
    session.say("The pool is a package of its own, so I need to install it.")
    session.start_command("pip install psycopg-pool==3.2.4")
    return session


def _add_a_feed(sample: SampleRoot) -> Session:
    """Leave uncommitted work, part of it done through the shell."""
    session = _session(sample, "blog", minutes_ago=6)
    session.rename("Add an RSS feed")
    session.ask("Add an RSS feed of the latest posts. Don't commit: I want to read it first.")
    session.read("slugs.py")
    session.patch(NewFile("feed.py", FEED))
    session.run("pytest -q", pytest_passing(3, 0.04))
    session.answer("`feed(posts)` returns the ten latest posts as RSS 2.0, linked by their slugs.")
    session.ask("Make it twenty, and give the feed's link a style.")
    session.sed("feed.py", "LATEST = 10", "LATEST = 20")
    session.patch(Edit("static/site.css", "body {", ".feed {\n  float: right;\n}\n\nbody {"))
    session.answer("It has twenty posts now, and `.feed` puts the link on the right.")
    return session


def _shrink_the_image(sample: SampleRoot) -> Session:
    session = _session(sample, "infra", minutes_ago=3)
    session.rename("Shrink the Docker image")
    session.ask("The image is 1.2 GB. Find out what takes the space.")
    session.read("Dockerfile")
    session.start_command("docker build -t shop:slim .")
    return session
