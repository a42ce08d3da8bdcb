"""What the verifier is shown of a branch: every changed file's name, and as much diff as fits."""

import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from codex_browser.base.display import fenced, one_line
from codex_browser.masking.secrets import mask

MAX_DIFF = 200_000  # characters
_MASKING_MARGIN = 10_000  # more is masked than is kept, so that no cut goes through a secret
_GENERATED_NAME = re.compile(
    r"(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|pylock\.toml)$"
    r"|\.(lock|lockb|lockfile|map|min\.js|min\.css|pb\.go|generated\.\w+)$|_pb2\.pyi?$"
    r"|(^|/)(dist|vendor|node_modules|generated|__generated__)/"
)
_GENERATED_MARK = re.compile(r"@generated|DO NOT EDIT")
_STATUS_WORDS = {"A": "added", "D": "deleted", "M": "changed", "R": "renamed"}


class ChangedFile(Struct, frozen=True):
    status: str  # git's letter
    paths: Sequence[str]  # the old and the new one, if it was renamed
    patch: str

    @property
    def name(self) -> str:
        return one_line(" → ".join(self.paths), 1000)

    @property
    def summary(self) -> str:
        return f"{self.name} ({_STATUS_WORDS[self.status]})"

    @property
    def is_generated(self) -> bool:
        if _GENERATED_NAME.search(self.paths[-1]):
            return True
        return bool(_GENERATED_MARK.search(self.patch[:600]))


class FittedDiff(Struct, frozen=True):
    text: str
    cut: tuple[str, ...]  # the files whose diff is not all there


def fit_diff(files: Sequence[ChangedFile], first: Collection[str]) -> FittedDiff:
    """Join the masked patches within MAX_DIFF. `first` holds the summaries of those that lead.

    Generated files get only the room that the rest leave.
    """
    written = []
    generated = []
    for file in sorted(files, key=lambda file: file.summary not in first):
        if file.is_generated and file.summary not in first:
            generated.append(file)
        else:
            written.append(file)
    shares = _shares(written, MAX_DIFF)
    shares += _shares(generated, MAX_DIFF - sum(shares))
    parts = []
    cut = []
    for file, share in zip([*written, *generated], shares, strict=True):
        if share >= len(file.patch):
            parts.append(mask(file.patch))
            continue
        cut.append(file.name)
        if share:
            kept = mask(file.patch[: share + _MASKING_MARGIN])[:share]
            parts.append(f"{kept}\n[The rest of this file's diff is cut.]\n")
    return FittedDiff("".join(parts), tuple(cut))


def _shares(files: Sequence[ChangedFile], room: int) -> list[int]:
    """Divide the room evenly. What a short patch does not need goes to the longer ones."""
    shares = [0] * len(files)
    shortest_first = sorted(range(len(files)), key=lambda index: len(files[index].patch))
    for served, index in enumerate(shortest_first):
        shares[index] = min(len(files[index].patch), room // (len(files) - served))
        room -= shares[index]
    return shares


def diff_sections(files: Sequence[ChangedFile], diff: FittedDiff, base: str) -> dict[str, str]:
    """Return the sections of the verifier's prompt that show the change, by heading."""
    if not files:
        return {"Diff": "Nothing was changed."}
    shown = fenced(diff.text, "diff")
    if diff.cut:
        shown += f"\n\nSome of it is cut. `git diff {base} -- FILE` prints all of a file's."
    listing = fenced("\n".join(file.summary for file in files))
    return {"Every changed file": mask(listing), "Diff": shown}
