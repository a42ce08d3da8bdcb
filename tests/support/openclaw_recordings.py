"""State folders written by the real OpenClaw, and the truth about them. See tests/data."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

from tests.support.library import indexed

FILES, DATABASE = VERSIONS = ("2026.3.24", "2026.9.6")
ARCHIVE = Path(__file__).parents[1] / "data" / "openclaw.tar.xz"


def extract(destination):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(destination, filter="data")
    return destination


class OpenClawRecording:
    def __init__(self, folder, home):
        self.home = home
        expected = json.loads((folder / "expected.json").read_bytes())
        self.truths = {session["label"]: session for session in expected["sessions"]}
        self.browser = indexed(home)

    @property
    def source(self):
        return self.browser.home.source

    @property
    def sessions(self):
        self.browser.update()
        return self.browser.library.sessions

    def id(self, label):
        return self.truths[label]["id"]

    def session(self, label):
        return self.sessions[self.id(label)]

    def transcript(self, label):
        return self.browser.transcript(self.session(label))

    def entries(self, label):
        return [entry for _, entries in self.transcript(label).read() for entry in entries]

    def file(self, label):
        return Path(self.session(label).files[0])

    def database(self, agent="main"):
        return self.home / "agents" / agent / "agent" / "openclaw-agent.sqlite"

    def sql(self, query, *values, agent="main"):
        with closing(sqlite3.connect(self.database(agent))) as connection, connection:
            # The schema's checks call functions that an older SQLite lacks.
            connection.execute("PRAGMA ignore_check_constraints = ON")
            connection.create_function("octet_length", 1, len, deterministic=True)
            return connection.execute(query, values).fetchall()
