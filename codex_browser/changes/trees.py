"""Building the trees that a session went through, in a scratch repository."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from codex_browser.changes.git import Git, quoted
from codex_browser.changes.hunks import apply_hunks
from codex_browser.model import FileChange

_FILE, _LINK = "100644", "120000"


class Blob(NamedTuple):
    mode: str
    content: bytes | str  # the bytes, or the id of an object that has them


def changed_blobs(git: Git, before: str, after: str) -> dict[str, Blob | None]:
    fields = os.fsdecode(git("diff-tree", "-r", "-z", "--no-renames", before, after)).split("\0")
    changes = zip(map(str.split, fields[::2]), fields[1::2], strict=False)
    return {path: None if raw[4] == "D" else Blob(raw[1], raw[3]) for raw, path in changes}


def write_tree(git: Git, tree: str, blobs: Mapping[str, Blob | None]) -> str:
    if not blobs:
        return tree
    stream = [
        b"commit refs/state\ncommitter <> 0 +0000\ndata 0\n",
        f'M 040000 {tree} ""\n'.encode(),
    ]
    for path, blob in sorted(blobs.items(), key=lambda item: item[1] is not None):
        name = os.fsencode(quoted(path))
        if blob is None:
            stream.append(b"D %b\n" % name)
        elif isinstance(blob.content, str):
            stream.append(b"M %b %b %b\n" % (blob.mode.encode(), blob.content.encode(), name))
        else:
            head = b"M %b inline %b\ndata %d\n" % (blob.mode.encode(), name, len(blob.content))
            stream += [head, blob.content, b"\n"]
    listed = git.text("fast-import", "--quiet", "--force", feed=b"".join([*stream, b'ls ""\n\n']))
    return listed.split()[2] if listed[0].isdigit() else git.text("mktree")


def _read_blobs(git: Git, tree: str, paths: Iterable[str]) -> dict[str, Blob | None]:
    blobs: dict[str, Blob | None] = {}
    for entry in os.fsdecode(git("ls-tree", "-z", tree, "--", *paths)).split("\0")[:-1]:
        facts, _, path = entry.partition("\t")
        mode, kind, sha = facts.split()
        if kind == "blob":
            blobs[path] = Blob(mode, sha)
    return blobs


def apply_changes(git: Git, tree: str, changes: Sequence[FileChange]) -> tuple[str, list[int]]:
    """The tree after the changes, and the positions of those that did not fit the files."""
    if not changes:
        return tree, []
    blobs = _read_blobs(git, tree, {change.old_path or change.path for change in changes})
    misfits = []
    for position, change in enumerate(changes):
        source = change.old_path or change.path
        old = blobs.get(source)
        if change.status == "A":
            mode = old.mode if old and old.mode != _LINK else _FILE
            blobs[source] = Blob(mode, change.text.encode())
        elif old is None:
            misfits.append(position)
        elif change.status == "D":
            blobs[source] = None
        else:
            stored = old.content
            data = git("cat-file", "blob", stored) if isinstance(stored, str) else stored
            edited = apply_hunks(data.decode(errors="surrogateescape"), change.text)
            if edited is None:
                misfits.append(position)
            elif "@@" in change.text:
                data = edited.encode(errors="surrogateescape")
            blobs |= {source: None, change.path: Blob(old.mode, data)}
    return write_tree(git, tree, blobs), misfits
