"""Small real repositories."""

import subprocess


def git(repo, *args):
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
    git(path, "commit", "--allow-empty", "-m", "Start the project")
    return path
