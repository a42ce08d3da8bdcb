"""Small real repositories."""

import os
import shutil
import subprocess
import tempfile

import pytest


def git(repo, *args):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    done = subprocess.run(["git", "-C", repo, *args], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"git {args} failed:\n{done.stderr}"
    return done.stdout.rstrip("\n")


def make_repo(path, files):
    """Create a repository on `main` whose one commit holds `files`, a dict of name to text."""
    path.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text, encoding="utf-8")
    git(path, "init", "-b", "main")
    git(path, "add", "-A")
    author = "-c", "user.name=Dev", "-c", "user.email=dev@example.com"
    git(path, *author, "commit", "--allow-empty", "-m", "Start the project")
    return path


def working_tree(repo):
    """The id of the tree that holds what is on disk, untracked files included."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"GIT_INDEX_FILE": f"{folder}/index"}
        subprocess.run(["git", "-C", repo, "add", "-A"], env=env, check=True)
        return subprocess.check_output(["git", "-C", repo, "write-tree"], env=env).decode().strip()


def contents(folder, without=".git"):
    """Every file's bytes and whether it is executable, by relative path."""
    paths = (path for path in folder.rglob("*") if without not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): (path.read_bytes(), os.access(path, os.X_OK))
        for path in paths
        if path.is_file()
    }
