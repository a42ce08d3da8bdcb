"""Becoming another user, as on a new machine."""

import shutil

DATA = ".local/share/codex-browser"


def become(monkeypatch, user_home):
    variables = {
        "HOME": "",
        "CODEX_HOME": ".codex",
        "XDG_CACHE_HOME": ".cache",
        "XDG_CONFIG_HOME": ".config",
        "XDG_DATA_HOME": ".local/share",
        "XDG_STATE_HOME": ".local/state",
    }
    user_home.mkdir(parents=True, exist_ok=True)
    for name, folder in variables.items():
        monkeypatch.setenv(name, str(user_home / folder))


def carry(old, new, *names):
    """Copy folders as rsync does, so that no two files share an inode any more."""
    for name in names:
        shutil.copytree(old / name, new / name, symlinks=True, dirs_exist_ok=True)
