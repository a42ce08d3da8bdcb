"""Working out which folder has moved, from a session whose directory is gone."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from codex_browser.base.moves import Move, rebased
from codex_browser.base.recorded_paths import is_within, pure_path
from codex_browser.base.repos import git_folder
from codex_browser.changes.checkpoints import read_checkpoints
from codex_browser.changes.git import GitError, is_object_id, open_repository
from codex_browser.model import Transcript


def has_its_commits(transcript: Transcript, directory: str) -> bool:
    """Return whether a directory's repository has a commit or a checkpoint of the session's."""
    session = transcript.session
    named = [session.commit or "", *(sha for turn in transcript.turns for sha in turn.commits)]
    commits = "\n".join(sha for sha in named if _is_sha(sha))
    with suppress(GitError):
        repository = open_repository(directory)
        if " commit " in repository.git.text("cat-file", "--batch-check", feed=commits.encode()):
            return True
        return any(saved.session == session.id for saved in read_checkpoints(repository))
    return False


def _is_sha(text: str) -> bool:
    """Return whether text is a commit id, or the start of one as an agent announces it."""
    return len(text) >= 7 and is_object_id(text.ljust(40, "0"))


def move_to(transcript: Transcript, directory: str) -> Move:
    """Return the move that explains why a session's repository is now at or above `directory`."""
    located = git_folder(directory)
    new = str(located[0]) if located else directory
    cwd = pure_path(transcript.session.recorded_cwd or "")
    below = Path(directory).relative_to(new).parts
    if below and cwd.parts[-len(below) :] == below:  # the session's own subfolder was named
        return Move(str(cwd.parents[len(below) - 1]), new)
    edited = [path for turn in transcript.turns for path in turn.changed]

    def likelihood(old: PurePath) -> tuple[int, bool, int]:
        within = [path for path in edited if is_within(path, str(old))]
        present = sum(os.path.lexists(rebased(path, str(old), new)) for path in set(within))
        is_namesake = old.name == os.path.basename(new)
        return present, is_namesake, -len(old.parts)

    return Move(str(max(_possible_roots(cwd, edited, new), key=likelihood)), new)


def _possible_roots(cwd: PurePath, edited: Sequence[str], new: str) -> list[PurePath]:
    """Return the folders that may have been the repository: at, above or below the session's."""
    roots = [cwd]
    for folder in cwd.parents:
        if not os.path.isdir(folder) and os.path.isdir(rebased(str(cwd), str(folder), new)):
            roots.append(folder)
    for path in map(pure_path, edited):
        roots += [folder for folder in path.parents if cwd in folder.parents]
    return list(dict.fromkeys(roots))
