"""Homes written by real Codex binaries, and the truth about them. See tests/data/README.md."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tests.support.git import git

VERSIONS = ("0.29.0", "0.42.0", "0.63.0", "0.98.0", "0.147.0", "0.177.3")
ARCHIVE = Path(__file__).parents[1] / "data" / "recordings.tar.xz"
RECORDED_HOME = "/home/dev/.codex"
RECORDED_CWD = "/home/dev/projects/shop"


def extract_recordings(destination):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(destination, filter="data")
    return destination


@dataclass(frozen=True)
class Recording:
    home: Path
    expected: dict
    bundle: Path

    @classmethod
    def copy(cls, source, destination):
        home, truth = destination / "home", source / "expected.json"
        # memories-home is a bare home, with no truth file or repository beside it.
        shutil.copytree(source / "home" if truth.exists() else source, home)
        for database in home.glob("state_*.sqlite"):
            with closing(sqlite3.connect(database)) as connection, connection:
                connection.execute(
                    "UPDATE threads SET rollout_path = replace(rollout_path, ?, ?)",
                    (RECORDED_HOME, str(home)),
                )
        expected = json.loads(truth.read_bytes()) if truth.exists() else {"sessions": []}
        return cls(home, expected, source / "repo.bundle")

    @property
    def sessions(self):
        return self.expected["sessions"]

    def truth(self, label):
        return {session["label"]: session for session in self.sessions}[label]

    def id(self, label):
        return self.truth(label)["id"]

    def files(self, label):
        return [self.home / name for name in self.truth(label)["files"]]

    def clone_repo(self, destination):
        """Check out `main`, with every branch local and the trees that the truth names."""
        destination.mkdir(parents=True, exist_ok=True)
        git(destination, "init", "-b", "main")
        git(destination, "fetch", "--update-head-ok", self.bundle, "refs/*:refs/*")
        git(destination, "reset", "--hard")
        git(destination, "remote", "add", "origin", "https://example.com/dev/shop.git")
        return destination
