"""What a job's branch changes, what of that needs a person, and what the verifier is shown."""

import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from codex_browser.base.display import fenced, one_line
from codex_browser.changes import work_branch
from codex_browser.jobs import check_files, machine
from codex_browser.jobs.job import Job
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


class Branch:
    """The latest commit of a job's branch, compared with the one that the job started from."""

    def __init__(self, job: Job, check_commands: Sequence[str]) -> None:
        self._job = job
        self._commands = check_commands
        self.commit = work_branch.tip(job.repo, job.branch)
        self.files = self._files_since(job.base)
        self._scripts = self._scripts_among(self.files, job.base)

    def changed_tests(self) -> tuple[str, ...]:
        """Return a summary of each changed test or check script, the deleted ones first."""
        summaries = []
        for file in sorted(self.files, key=lambda file: file.status != "D"):
            is_old_test = file.status != "A" and check_files.is_test(file.paths[0])
            if is_old_test or any(path in self._scripts for path in file.paths):
                summaries.append(file.summary)
        return tuple(summaries)

    def concerns(self, left_out: Sequence[work_branch.LeftOut]) -> list[str]:
        """Return why a person must see this commit before its checks run."""
        concerns = []
        scripts = self._scripts
        approved = self._job.approved_commit
        if scripts and approved:
            newer = self._scripts_among(self._files_since(approved), approved)
            scripts = [path for path in scripts if path in newer]
        if scripts:
            concerns.append(f"The worker changed what a check runs: {machine.names(scripts)}.")
        withheld = [work.summary for work in left_out if work.cause != "ignored"]
        if withheld:
            concerns.append(
                f"The job cannot commit {machine.names(withheld)}. If that belongs on the branch, "
                "commit it yourself in the worktree."
            )
        return concerns

    def _files_since(self, since: str) -> list[ChangedFile]:
        diffs = work_branch.changed_files(self._job.repo, since, self._job.branch)
        return [ChangedFile(diff.status, diff.paths, diff.patch) for diff in diffs]

    def _scripts_among(self, files: Sequence[ChangedFile], since: str) -> list[str]:
        """Return the paths that the checks run, among the files changed since a commit."""
        changed: set[str] = set()
        for file in files:
            changed.update(file.paths)
        before = work_branch.file_reader(self._job.repo, since)
        after = work_branch.file_reader(self._job.repo, self.commit)
        return check_files.changed_check_files(self._commands, changed, before, after)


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
