"""What each action of the main screen does, and what it needs."""

from collections.abc import Callable
from functools import partial

from codex_browser.service.abilities import why_unable
from codex_browser.sources.base import Source
from codex_browser.ui import keys
from codex_browser.ui.flows import (
    browsing,
    exporting,
    handoffs,
    jobs,
    launching,
    managing,
    opening,
    reading,
    retention,
    rewinding,
    state_hook,
)
from codex_browser.ui.keyed import Handler, Handlers
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.panes.changes import Changes
from codex_browser.ui.panes.conversation import Conversation, Tools
from codex_browser.ui.target import Target

Flow = Callable[[MainScreen, Target], object]
Ability = Callable[[Source], object]

_NO_SESSION = "No session is selected."


def main_handlers(screen: MainScreen) -> Handlers:
    return _of_the_list(screen) | _of_the_reader(screen) | _of_a_session(screen)


def _of_the_list(screen: MainScreen) -> Handlers:
    def do(flow: Callable[[MainScreen], object]) -> Handler:
        return Handler(partial(flow, screen))

    def nothing_to_undo() -> str | None:
        return None if screen.state.undo else "There is nothing to undo."

    def no_memories() -> str | None:
        return why_unable(opening.home_in_view(screen).source.memories)

    return {
        keys.OPEN: do(jobs.open_row),
        keys.BACK: do(browsing.back),
        keys.START_JOB: do(jobs.start),
        keys.SEARCH: do(browsing.search),
        keys.UNFOLD: do(browsing.unfold),
        keys.FOLD: do(browsing.fold),
        keys.MARK: do(browsing.mark),
        keys.MARK_ALL: do(browsing.mark_all),
        keys.SORT: do(browsing.next_sort),
        keys.SCOPE: do(browsing.next_scope),
        keys.AGENT: do(browsing.next_agent),
        keys.GROUP: do(browsing.toggle_groups),
        keys.SHOW_ARCHIVED: do(browsing.toggle_archived),
        keys.ORIGIN: do(browsing.go_to_origin),
        keys.UNDO: Handler(partial(managing.undo, screen), nothing_to_undo),
        keys.TRASH: do(opening.trash),
        keys.STATS: do(opening.stats),
        keys.DISK: do(opening.disk),
        keys.RETENTION: do(retention.keep),
        keys.MEMORIES: Handler(partial(opening.memories, screen), no_memories),
    }


def _of_the_reader(screen: MainScreen) -> Handlers:
    reader = screen.reader

    def do(step: Callable[[], object], takes_focus: bool = False) -> Handler:
        def run() -> None:
            screen.preview()
            step()
            if takes_focus or screen.reading or screen.has_class("narrow"):
                screen.go_to(reader.pane.focused_view)

        # While the list is filling, the first session opens in the pane that was asked for.
        return Handler(run, lambda: None if screen.session or screen.is_filling else _NO_SESSION)

    tabs = {
        pane.ACTION: do(partial(reader.choose, type(pane)), takes_focus=True)
        for pane in reader.panes
    }
    return tabs | {
        keys.PREVIOUS_TURN: do(lambda: reader.step_turn(-1)),
        keys.NEXT_TURN: do(lambda: reader.step_turn(1)),
        keys.NEXT_HIT: do(lambda: reader.seek(1)),
        keys.PREVIOUS_HIT: do(lambda: reader.seek(-1)),
        keys.OPEN_ALL: do(lambda: reader.switch_to_calls().toggle("open_all")),
        keys.REASONING: do(lambda: reader.choose(Conversation).toggle("reasoning")),
        keys.INJECTED: do(lambda: reader.choose(Conversation).toggle("context")),
        keys.FAILURES: do(lambda: reader.choose(Tools).toggle("failures")),
        keys.DIFF_VIEW: do(lambda: reader.choose(Changes).next_view()),
        keys.SIDE_BY_SIDE: do(lambda: reader.choose(Changes).toggle_sides()),
        keys.ZOOM: do(screen.toggle_zoom, takes_focus=True),
        keys.CAUSE: do(reader.go_to_cause),
    }


def _of_a_session(screen: MainScreen) -> Handlers:
    def do(flow: Flow, ability: Ability | None = None, takes_marked: bool = False) -> Handler:
        def obstacle() -> str | None:
            if screen.session is None:
                return _NO_SESSION
            if screen.sessions.is_on_job and not (takes_marked and screen.sessions.marked):
                return "This is a job. Open it, or choose one of its sessions."
            if ability is None or (takes_marked and screen.sessions.marked):
                return None  # the outcome names any marked session that was refused
            return why_unable(partial(ability, screen.state.browser.source_of(screen.session)))

        return Handler(lambda: flow(screen, screen.target()), obstacle)

    def launch(flow: Flow) -> Handler:
        return do(flow, lambda source: source.launcher())

    def manage(flow: Flow) -> Handler:
        return do(flow, lambda source: source.manager(), takes_marked=True)

    return {
        keys.FIND: do(reading.find),
        keys.GO_TO_TURN: do(reading.go_to_turn),
        keys.REPOSITORY: do(reading.locate),
        keys.RESUME: launch(launching.resume),
        keys.FORK: launch(launching.fork),
        keys.REWIND: do(rewinding.rewind),
        keys.COPY_COMMAND: launch(launching.copy_command),
        keys.HANDOFF: do(handoffs.write),
        keys.FRESH: launch(handoffs.fresh),
        keys.VERIFY: launch(handoffs.verify),
        keys.STATE_HOOK: do(state_hook.install, lambda source: source.hooks()),
        keys.EXPORT: do(exporting.export),
        keys.RENAME: manage(managing.rename),
        keys.PIN: do(managing.pin, takes_marked=True),
        keys.ARCHIVE: do(managing.archive, takes_marked=True),
        keys.DELETE: manage(managing.delete),
        keys.ERASE: manage(managing.erase),
    }
