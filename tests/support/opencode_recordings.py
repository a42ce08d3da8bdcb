"""Homes written by real OpenCode binaries, and the truth about them. See tests/data/README.md."""

import json
import sqlite3
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path

from codex_browser.catalogue.library import Library
from codex_browser.catalogue.sync import Sync
from codex_browser.service.browser import Browser
from codex_browser.service.scope import Scope
from codex_browser.sources import opencode
from codex_browser.sources.registry import make_home, open_source
from tests.support.git import git

JSON_FILES, EARLY_DATABASE, LATEST = VERSIONS = ("1.1.65", "1.2.1", "1.19.5")
VERSION_2 = "2.2.5"
UPGRADED = "1.19.5-to-2.2.5"
ARCHIVE = Path(__file__).parents[1] / "data" / "opencode.tar.xz"


def extract(destination):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(destination, filter="data")
    return destination


class Texts:
    """Takes the place of the text index, and notes what it is given."""

    def __init__(self):
        self.passages = []

    @contextmanager
    def writing(self, folder):
        yield self

    def put(self, unit_id, passage, entries):
        self.passages.append((passage, list(entries)))

    def remove(self, unit_id, first=0):
        pass

    def commit(self):
        pass


class IndexedOpenCode:
    def __init__(self, path, program=None):
        self.path = path
        self.source = open_source(make_home(opencode.DRIVER, str(path), program))
        self.library = Library([self.source])

    def sync(self):
        """Returns the passages that were indexed, each with its entries."""
        texts = Texts()
        Sync(self.source, texts).update()
        self.library.refresh()
        return texts.passages

    def sql(self, query, *values):
        with closing(sqlite3.connect(self.path / "opencode.db")) as connection, connection:
            return connection.execute(query, values).fetchall()


def browser_of(home):
    browser = Browser(Scope([home.source.home]))
    browser.update(rebuild=True)
    return browser


class OpenCodeRecording(IndexedOpenCode):
    def __init__(self, folder, home, program=None):
        super().__init__(home, program)
        self.folder = folder
        expected = json.loads((folder / "expected.json").read_bytes())
        self.truths = {session["label"]: session for session in expected["sessions"]}
        self.indexed = self.sync()

    def id(self, label):
        return self.truths[label]["id"]

    def session(self, label):
        return self.library.sessions[self.id(label)]

    def transcript(self, label):
        return self.library.homes[0].transcript(self.session(label))

    def entries(self, label):
        return [entry for _, entries in self.transcript(label).read() for entry in entries]

    def clone_repo(self, destination, bundle="repo.bundle"):
        destination.mkdir(parents=True)
        git(destination, "init", "-b", "main")
        git(destination, "fetch", "--update-head-ok", self.folder / bundle, "refs/*:refs/*")
        git(destination, "reset", "--hard")
        return destination
