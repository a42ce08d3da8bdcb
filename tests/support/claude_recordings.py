"""Homes written by the real Claude Code, and the truth about them. See tests/data/README.md."""

import json
import tarfile
from pathlib import Path

from codex_browser.sources import claude
from codex_browser.sources.registry import make_home
from tests.support.git import git
from tests.support.library import indexed_homes

OLDEST, MIDDLE, LATEST = VERSIONS = ("1.0.128", "2.0.77", "2.1.358")
ARCHIVE = Path(__file__).parents[1] / "data" / "claude-code.tar.xz"
RECORDED_CWD = "/home/dev/projects/shop"


def extract(destination):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(destination, filter="data")
    return destination


def browse(path, program=None):
    return indexed_homes(make_home(claude.DRIVER, str(path), program))


def entries_of(transcript):
    return [entry for _, entries in transcript.read() for entry in entries]


class ClaudeRecording:
    def __init__(self, folder, home):
        self.folder, self.home, self.browser = folder, home, browse(home)
        self.expected = json.loads((folder / "expected.json").read_bytes())
        self.truths = {each["label"]: each for each in self.expected["sessions"] if each["id"]}

    def id(self, label):
        return self.truths[label]["id"]

    def session(self, label):
        return self.browser.sessions[self.id(label)]

    def file(self, label):
        return Path(self.session(label).files[0])

    def transcript(self, label):
        return self.browser.transcript(self.session(label))

    def entries(self, label):
        return entries_of(self.transcript(label))

    def clone_repo(self, destination):
        destination.mkdir(parents=True)
        git(destination, "init", "-b", "main")
        git(destination, "fetch", "--update-head-ok", self.folder / "repo.bundle", "refs/*:refs/*")
        git(destination, "reset", "--hard")
        return destination
