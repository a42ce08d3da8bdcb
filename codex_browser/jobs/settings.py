"""The `[jobs]` and `[telegram]` tables of the settings."""

import os
import re
from collections.abc import Mapping

from msgspec import Struct, field

from codex_browser.base.errors import UsageError
from codex_browser.base.files import same_file
from codex_browser.base.settings import naming_the_file, read_settings, table
from codex_browser.jobs.job import PHASES, Job

# What an agent can write in a handoff. The job fills in the rest.
TEXT_FIELDS = ("next_action",)
LIST_FIELDS = (
    "facts",
    "dead_ends",
    "open_questions",
    "constraints",
    "changed_artifacts",
    "checks_to_run",
)
_LEAST = {"max_phase_steps": 1, "max_repair_cycles": 0, "max_running": 1}
_MOST_MINUTES = 7 * 24 * 60


class Project(Struct, frozen=True):
    """A repository that can be asked for by name."""

    path: str
    checks: tuple[str, ...] = ()
    prepare: str | None = None  # installs its dependencies before the checks
    writable: tuple[str, ...] = ()  # more paths that its checks may write to


class JobSettings(Struct, frozen=True):
    max_phase_steps: int = 8  # sessions that one phase may take
    max_repair_cycles: int = 2
    max_minutes: float = 60  # for one session, or one check
    required_handoff_fields: tuple[str, ...] = ("next_action",)
    max_running: int = 2
    writable: tuple[str, ...] = ()  # more paths that any check may write to
    agents: Mapping[str, str] = field(default_factory=dict)  # by phase
    projects: Mapping[str, Project] = field(default_factory=dict)

    def project(self, name: str) -> Project:
        if name not in self.projects:
            known = ", ".join(self.projects) or "none: add [jobs.projects.NAME] to the settings"
            raise UsageError(f"There is no project “{name}”. There are {known}.")
        return self.projects[name]

    def project_of(self, job: Job) -> Project | None:
        """Return the project that the job names, or else one with the job's repository."""
        if job.project and job.project in self.projects:
            return self.projects[job.project]
        for project in self.projects.values():
            if same_file(project.path, job.repo):
                return project
        return None


def read_job_settings() -> JobSettings:
    settings = read_settings()
    with naming_the_file(settings):
        return _job_settings(settings.jobs, os.path.dirname(settings.path))


def _job_settings(given: object, folder: str) -> JobSettings:
    values = table(given, "jobs", JobSettings.__struct_fields__)
    for name, least in _LEAST.items():
        if name in values and (type(values[name]) is not int or values[name] < least):
            raise ValueError(f"jobs.{name} is a whole number from {least} up.")
    minutes = values.get("max_minutes", JobSettings().max_minutes)
    if type(minutes) not in (int, float) or not 0 < minutes <= _MOST_MINUTES:
        raise ValueError(f"jobs.max_minutes is a number above 0, and at most {_MOST_MINUTES}.")
    if (name := "required_handoff_fields") in values:
        values[name] = _texts(values[name], f"jobs.{name}")
        table(dict.fromkeys(values[name]), f"jobs.{name}", (*TEXT_FIELDS, *LIST_FIELDS))
    values["writable"] = _paths(values.get("writable", []), "jobs.writable", folder)
    agents = table(values.get("agents", {}), "jobs.agents", PHASES)
    values["agents"] = {phase: _text(agents[phase], f"jobs.agents.{phase}") for phase in agents}
    values["projects"] = {
        name: _project(project, f"jobs.projects.{name}", folder)
        for name, project in table(values.get("projects", {}), "jobs.projects").items()
    }
    return JobSettings(**values)


def _project(given: object, name: str, folder: str) -> Project:
    values = table(given, name, Project.__struct_fields__)
    prepare = None
    if "prepare" in values:
        prepare = _text(values["prepare"], f"{name}.prepare")
    return Project(
        path=_path(_text(values.get("path"), f"{name}.path"), folder),
        checks=_texts(values.get("checks", []), f"{name}.checks"),
        prepare=prepare,
        writable=_paths(values.get("writable", []), f"{name}.writable", folder),
    )


def _path(given: str, folder: str) -> str:
    return os.path.join(folder, os.path.expanduser(given))


def _paths(value: object, name: str, folder: str) -> tuple[str, ...]:
    return tuple(_path(text, folder) for text in _texts(value, name))


def _text(value: object, name: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"{name} needs some text in quotes.")
    return value


def _texts(value: object, name: str) -> tuple[str, ...]:
    return tuple(_text(item, name) for item in (value if isinstance(value, list) else [value]))


class TelegramSettings(Struct, frozen=True):
    users: tuple[int, ...] = ()  # who is heard
    notify: bool = False  # tell them when a live session needs the person
    api_url: str = "https://api.telegram.org"


def read_telegram_settings() -> TelegramSettings:
    settings = read_settings()
    with naming_the_file(settings):
        return _telegram_settings(settings.telegram)


def _telegram_settings(given: object) -> TelegramSettings:
    values = table(given, "telegram", TelegramSettings.__struct_fields__)
    users = values.get("users", [])
    if not isinstance(users, list) or not all(type(user) is int and user > 0 for user in users):
        raise ValueError("telegram.users lists numeric ids without quotes, as in [12345678].")
    if not isinstance(notify := values.get("notify", False), bool):
        raise ValueError("telegram.notify is true or false, without quotes.")
    url = values.get("api_url", TelegramSettings().api_url)
    if not isinstance(url, str) or not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w./-]*)?", url):
        raise ValueError('telegram.api_url is an address, as in "http://127.0.0.1:8081".')
    return TelegramSettings(tuple(dict.fromkeys(users)), notify, url.rstrip("/"))
