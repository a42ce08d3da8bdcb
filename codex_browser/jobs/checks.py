"""Running a job's checks on its commit: in a throw-away checkout, and confined by a sandbox."""

import os
import re
import shutil
from pathlib import Path

from codex_browser.base.display import without_codes
from codex_browser.changes import work_branch
from codex_browser.changes.git import GitError, open_repository
from codex_browser.jobs import check_files, processes, store
from codex_browser.jobs.job import Job
from codex_browser.jobs.prompts import CheckResult
from codex_browser.jobs.sandbox import NoSandbox, Policy, Sandbox, find_sandbox
from codex_browser.jobs.settings import JobSettings
from codex_browser.masking.secrets import mask

_OUTPUT_TAIL = 4000  # characters of a check's output
_STARTUP = Path(store.__file__).with_name("startup")
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "npm_config_cache",
    "npm_config_store_dir",
    "YARN_CACHE_FOLDER",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "GOCACHE",
)
_ABSOLUTE_PATH = re.compile(r"""/[^\s:;"'|&()<>]+""")
_SKIPS_STARTUP = re.compile(r"PYTHONPATH=|\benv -i|\bpython[\d.]*( -\w+)* -[a-zA-Z]*[IE]")


class Checks:
    """The checks of one job, with the sandbox that this machine has for them."""

    def __init__(self, job: Job, settings: JobSettings) -> None:
        self._job = job
        self._seconds = settings.max_minutes * 60
        self._folder = store.checks_folder(job.id).resolve()
        self._checkout = self._folder / "checkout"
        self._writable = list(settings.writable)
        self._prepare = job.prepare
        self._empty_submodules: list[str] = []
        if project := settings.project_of(job):
            self._writable += project.writable
            self._prepare = job.prepare or project.prepare
        programs: dict[str, str] = {}
        for role in job.roles.values():
            programs.setdefault(role.agent, role.program)
        self._sandbox: Sandbox | NoSandbox = NoSandbox("there is no check to run")
        if job.checks:
            self._sandbox = find_sandbox(programs)

    @property
    def commands(self) -> list[str]:
        """The `prepare` command, if there is one, and then the checks."""
        if self._prepare and self._job.checks:
            return [self._prepare, *self._job.checks]
        return list(self._job.checks)

    @property
    def sandbox_name(self) -> str | None:
        return self._sandbox.name if isinstance(self._sandbox, Sandbox) else None

    def concerns(self) -> list[str]:
        """Return why these checks should not run until the person has agreed."""
        if not self._job.checks:
            return []
        reasons = []
        if isinstance(self._sandbox, NoSandbox):
            reasons.append(
                f"There is no sandbox ({self._sandbox.reason}), so the checks would run the "
                "worker's code with all your rights."
            )
        if not self._takes_place_of_repo():
            read = work_branch.file_reader(self._job.repo, self._job.base)
            for command in self._job.checks:
                text = "\n".join(check_files.scripts_of(command, read))
                if self._job.repo in text or _SKIPS_STARTUP.search(text):
                    reasons.append(f"`{command}` may test your checkout, and not the branch.")
        return reasons

    def run(self, commit: str) -> list[CheckResult]:
        """Run each command on the commit. If `prepare` fails, no check runs."""
        if not self._job.checks:
            return []
        store.remove_folder(self._folder)  # what a killed run left
        try:
            for name in ("tmp", "cache", "sandbox", "objects"):
                (self._folder / name).mkdir(mode=0o700, parents=True)
            self._folder.chmod(0o700)
            objects = str(self._folder / "objects")
            work_branch.check_out_copy(self._job.repo, commit, str(self._checkout), objects)
            empty = work_branch.fill_submodules(self._job.repo, str(self._checkout))
            self._empty_submodules = [mask(path) for path in empty]
            self._copy_dependencies()
            results = []
            for command in self._preparation():
                results.append(self._run(command))
                if not results[-1].passed:
                    return results
            return results + [self._run(command) for command in self._job.checks]
        except (OSError, GitError):
            store.require_room(self._job)  # while the checkout still takes its share
            raise
        finally:
            store.remove_folder(self._folder)

    def _copy_dependencies(self) -> None:
        """Give the checkout what the user has installed in theirs."""
        # At another path, a copied environment's pip would still install into the original.
        skips_python = bool(self._prepare) and not self._takes_place_of_repo()
        for folder in work_branch.dependency_folders(self._job.repo, self._needed_paths()):
            target = self._checkout / folder
            if skips_python and target.name != "node_modules":
                continue
            # The branch may have put a link in the way, which would lead the copy outside.
            if target.resolve() == target and not target.exists():
                shutil.copytree(Path(self._job.repo, folder), target, symlinks=True)

    def _preparation(self) -> list[str]:
        """Return the commands that must pass before the checks."""
        if self._prepare:
            return [self._prepare]
        return ["npm ci"] if self._needs_npm_install() else []

    def _needs_npm_install(self) -> bool:
        """Return whether a check uses npm packages that the user's checkout does not have."""
        commands = "\n".join(self._job.checks)
        if not re.search(r"\b(npm|npx|node)\b", commands):
            return False
        if re.search(r"\bnpm (ci|install|i)\b", commands):
            return False
        lock = self._checkout / "package-lock.json"
        if lock.is_symlink() or not lock.is_file() or b'"node_modules/' not in lock.read_bytes():
            return False
        users_lock = Path(self._job.repo, "package-lock.json")
        is_same = users_lock.is_file() and users_lock.read_bytes() == lock.read_bytes()
        return not (is_same and (self._checkout / "node_modules").is_dir())

    def _run(self, command: str) -> CheckResult:
        argv = ["/bin/sh", "-c", f"exec 2>&1\n{command}"]
        if isinstance(self._sandbox, Sandbox):
            argv = self._sandbox.command(self._policy(), argv)
        done = processes.run(
            self._job.id, argv, self._environment(), self._seconds, directory=str(self._checkout)
        )
        if done.exit_code != 0:
            store.require_room(self._job)  # a full disk is nothing for the worker to repair
        # More is masked than is kept, so that the cut does not go through a secret.
        output = mask(without_codes((done.output + done.errors)[-4 * _OUTPUT_TAIL :]))
        tail = output[-_OUTPUT_TAIL:].strip()
        return CheckResult(mask(command), done.exit_code, tail, self._empty_submodules)

    def _takes_place_of_repo(self) -> bool:
        """Return whether the commit is shown at the path of the user's checkout.

        Then editable installs, linked packages and absolute paths all lead to the branch.
        """
        if isinstance(self._sandbox, NoSandbox) or not self._sandbox.can_mount:
            return False
        needed = (Path.home().resolve(), self._folder)
        return not any(path.is_relative_to(self._job.repo) for path in needed)

    def _directory(self) -> str:
        """Return the checkout's path as a check sees it."""
        return self._job.repo if self._takes_place_of_repo() else str(self._checkout)

    def _policy(self) -> Policy:
        temporary = str(self._folder / "tmp")
        writable = [str(self._checkout), temporary, str(self._folder / "cache")]
        for path in self._writable:
            if not os.path.exists(path):
                os.makedirs(path)
            writable.append(os.path.realpath(path))
        mounts = {}
        read_only_mounts = {}
        if self._takes_place_of_repo():
            mounts[self._job.repo] = str(self._checkout)
            read_only_mounts[str(self._folder / "objects")] = open_repository(
                self._job.repo
            ).objects
        return Policy(
            self._directory(),
            writable,
            temporary,
            state=str(self._folder / "sandbox"),
            needed=self._needed_paths(),
            mounts=mounts,
            read_only_mounts=read_only_mounts,
        )

    def _needed_paths(self) -> list[str]:
        paths = [str(Path.home()), self._job.repo, str(self._folder), str(_STARTUP)]
        paths += os.get_exec_path()
        paths += os.environ.get("PYTHONPATH", "").split(os.pathsep)
        for command in self.commands:
            paths += _ABSOLUTE_PATH.findall(command)
        return [os.path.normpath(path) for path in paths if os.path.isabs(path)]

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ)
        environment["TMPDIR"] = str(self._folder / "tmp")
        for name in _CACHE_VARIABLES:
            environment[name] = str(self._folder / "cache" / name.lower())
        python_path = [str(_STARTUP), os.environ.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, python_path))
        environment["CODEX_BROWSER_BRANCH_CHECKOUT"] = self._directory()
        checkouts = work_branch.checkouts(self._job.repo)
        environment["CODEX_BROWSER_OTHER_CHECKOUTS"] = "\n".join(checkouts)
        return environment
