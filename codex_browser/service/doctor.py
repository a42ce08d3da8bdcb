"""The `doctor` report on each home's set-up, and why a session is or is not listed."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import asdict

from codex_browser.base import log, system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import folder_bytes
from codex_browser.base.moves import read_moves
from codex_browser.base.settings import read_settings
from codex_browser.base.timeouts import Attempt
from codex_browser.catalogue.data_folders import left_behind
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.library import NoSuchSessionError
from codex_browser.changes.git import checked_git
from codex_browser.integrations import hooks, retention, servers
from codex_browser.integrations.mcp_exclusion import Account, accounts, read_entries
from codex_browser.manage import disk_usage
from codex_browser.manage.trash import Trash
from codex_browser.masking.secrets import masked
from codex_browser.model import Session
from codex_browser.model.public_json import Json
from codex_browser.service.browser import Browser, Observer
from codex_browser.service.scope import HOME_TIMEOUT_SECONDS, Scope
from codex_browser.sources import registry
from codex_browser.sources.protocol import Ability, Diagnosis, Source

_NO_PROGRAM: Json = {"path": None, "version": None, "supports": {}}


class HomeReport(Struct, frozen=True):
    title: str  # the agent's
    without_database: str
    hook_lines: list[str]
    outlook: retention.Outlook | None
    facts: Json


class Report(Struct, frozen=True):
    homes: list[HomeReport]
    config: str | None
    git: str | None
    problems: list[str]  # those that are not of one home
    exclusions: list[Account]

    def as_json(self) -> Json:
        """Return the report as JSON. The first home's fields are also at the top, for scripts."""
        first = dict(self.homes[0].facts)
        program = first.pop("program")
        agent = first.pop("agent")
        default = registry.DRIVERS[0].agent.name
        return first | {
            default: program if agent == default else _NO_PROGRAM,
            "config": self.config,
            "log": log.log_path(),
            "git": self.git,
            "mcp_exclude": [asdict(account) for account in self.exclusions],
            "problems": [*self.problems, *first["problems"]],
            "homes": [home.facts for home in self.homes],
        }


class Doctor(Observer):
    """Examines the homes. An error or a warning becomes a problem in the report."""

    def __init__(self, scope: Scope) -> None:
        self.problems = list(scope.problems)
        self._browser = Browser(scope, self)
        try:
            self._browser.update()
        except Exception as error:  # the rest of the report is needed most when something is wrong
            self.problems.append(log.report(error))

    def warn(self, message: str) -> None:
        self.problems.append(message)

    def examine(self) -> Report:
        problems = list(self.problems)
        config = None
        exclusions = []
        git = system.which("git")
        try:
            settings = read_settings()
            config = settings.path
            exclusions = accounts(read_entries(settings), self._browser.library.homes)
        except BrowserError as error:
            problems.append(str(error))
        for account in exclusions:
            if not account.sessions:
                problems.append(f"“{account.entry}” in mcp_exclude keeps nothing out. Is it right?")
        problems += self._move_problems()
        try:
            if git:
                checked_git()
        except BrowserError as error:
            problems.append(str(error))
        homes = [self._examine(home) for home in self._browser.library.homes]
        return Report(homes, config, git, problems, exclusions)

    def _move_problems(self) -> list[str]:
        scope = self._browser.scope
        problems = []
        for folder, path in left_behind([*scope.homes, *scope.others]).items():
            whose = f"{path}, which is gone" if path else "a home that was not found"
            problems.append(
                f"{folder} has marks, trash or handoffs of {whose}. "
                f"`moved {path or 'OLD'} NEW` brings them along. Otherwise remove the folder."
            )
        try:
            read_moves()
        except BrowserError as error:
            problems.append(str(error))
        return problems

    def _examine(self, indexed: IndexedHome) -> HomeReport:
        home = indexed.home
        sessions = indexed.sessions.values()
        diagnosis = self._diagnose(indexed)
        trash = Trash(indexed.home)
        entries = trash.entries()
        problems = list(diagnosis.problems)
        hook_status = _hooks(indexed.source, problems)
        outlook = _outlook(indexed, problems)
        facts = {
            "agent": home.agent.name,
            "home": home.path,
            "program": {
                "path": system.which(home.program),
                "version": diagnosis.version,
                "supports": dict(diagnosis.supports),
            },
            "hooks": hooks.status_json(hook_status)["hooks"],
            "mcp": servers.status(indexed.source),
            "settings": [masked(asdict(setting)) for setting in diagnosis.settings],
            "retention": outlook and retention.outlook_json(outlook),
            "database": diagnosis.database,
            "sessions": len(sessions),
            "files": len(diagnosis.files),
            "bytes": sum(diagnosis.files.values()),
            "index": {
                "path": home.cache,
                "bytes": folder_bytes(home.cache),
                "unread": sum(session.turn_count is None for session in sessions),
            },
            "trash": {
                "path": str(trash.folder),
                "sessions": len(entries),
                "bytes": sum(entry.bytes for entry in entries),
            },
            "unreadable": [
                *sorted({*diagnosis.unreadable, *indexed.unreadable}),
                *trash.unreadable,
                *(f"{session.id}: {session.problem}" for session in sessions if session.problem),
            ],
            "unknown_records": dict(
                Counter(kind for session in sessions for kind in session.unknown_records)
            ),
            "damaged": [
                {"files": session.files, "skipped_lines": session.skipped_lines}
                for session in sessions
                if session.skipped_lines
            ],
            "problems": problems,
        }
        return HomeReport(
            home.agent.title, diagnosis.without_database, hook_status.lines, outlook, facts
        )

    def _diagnose(self, home: IndexedHome) -> Diagnosis:
        """Ask a home's source what works. One that already failed to answer gets little time."""
        is_doubtful = home.path in self._browser.outdated
        attempt = Attempt(home.source.diagnose, HOME_TIMEOUT_SECONDS if is_doubtful else None)
        try:
            return attempt.result() if attempt.finished() else Diagnosis({})
        except BrowserError as error:
            return Diagnosis({}, problems=[str(error)])

    def explain(self, reference: str) -> str:
        """Return why a session is or is not listed."""
        try:
            return self._explain_presence(self._browser.library.resolve(reference), reference)
        except NoSuchSessionError as error:
            return self._explain_absence(reference) or str(error)
        except BrowserError as error:
            return str(error)

    def _explain_presence(self, session: Session, reference: str) -> str:
        browser = self._browser
        sentences = []
        if session.archived:
            sentences.append(
                "It is archived: `list --all` has it, and so has the screen with archived shown."
            )
        if session.subagent:
            sentences.append(
                f"It is a subagent of {session.parent or 'a review'}: `list --all` has it."
            )
        elif session.forked_from in browser.sessions:
            sentences.append(
                f"It is listed. On screen it is a fork, folded under {session.forked_from}."
            )
        if not sentences:
            sentences.append(
                "It is listed, unless the screen's scope is another directory or repository."
            )
        if session.kept:
            agent = browser.agent_of(session).title
            sentences.append(f"{agent} has deleted it, and only our copy is left.")
        if session.home != browser.home.path:
            sentences.append(f"It is in {session.home}.")
        own = browser.source_of(session).explain(reference, session)
        return " ".join(filter(None, [*sentences, own, session.problem]))

    def _explain_absence(self, reference: str) -> str | None:
        try:
            disk_usage.named(self._browser, [reference])
        except BrowserError:
            reasons = (home.source.explain(reference, None) for home in self._browser.library.homes)
            return next(filter(None, reasons), None)
        return f"It is in the trash. `restore {reference}` brings it back."


def _outlook(home: IndexedHome, problems: list[str]) -> retention.Outlook | None:
    try:
        return retention.outlook(home)
    except BrowserError as error:
        if str(error) not in problems:  # the hooks may be in the same file
            problems.append(str(error))
        return None


def _hooks(source: Source, problems: list[str]) -> hooks.Status:
    if error_text := hooks.last_error(source.home):
        problems.append(f"A hook failed: {error_text}")
    try:
        if Ability.HOOKS in source.abilities:
            return hooks.status(source)
    except BrowserError as error:
        problems.append(str(error))
    return hooks.Status({}, error_text)
