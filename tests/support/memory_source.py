"""The smallest agent there can be. Its sessions are lists of turns, and a turn is its entries."""

import pickle
from contextlib import nullcontext

from msgspec.structs import replace

from codex_browser.model import Agent, Home, Message, Passage, Session, Turn, Unit
from codex_browser.sources.abilities import Kept, Manager
from codex_browser.sources.passages import describe
from codex_browser.sources.protocol import Arrangement, Labels, Listing, Outline, Source

AGENT = Agent("parrot", "Parrot", "parrot")
EPOCH = 1_772_000_000


def chat(prompt, answer="Done.", *more):
    return [Message("prompt", prompt), *more, Message("answer", answer)]


class MemorySource(Source):
    def __init__(self, home):
        self.home, self._sessions, self._versions = home, {}, {}

    @classmethod
    def at(cls, folder):
        """With its home, and our folders for it, under a scratch folder."""
        (folder / "home").mkdir(parents=True)
        path, cache, data = (str(folder / name) for name in ("home", "cache", "data"))
        return cls(Home(AGENT, path, AGENT.program, cache, data))

    def put(self, session_id, *turns, **fields):
        """`fields` are those of a Session. Later sessions are newer, unless they say otherwise."""
        moment = EPOCH + 3600 * len(self._versions)
        self._sessions[session_id] = turns, {"created_at": moment, "updated_at": moment} | fields
        self._versions[session_id] = self._versions.get(session_id, 0) + 1

    def remove(self, session_id):
        del self._sessions[session_id]

    def units(self):
        return Listing([self._unit(session_id) for session_id in self._sessions])

    def current(self, unit):
        return self._unit(unit.key) if unit.key in self._sessions else None

    def _unit(self, key):
        turns, fields = self._sessions[key]
        return Unit(key, str(self._versions[key]), self.home.path, len(turns), fields["updated_at"])

    def peek(self, unit):
        return Outline(unit, unit.key, notes=self._sessions[unit.key][1])

    def scan(self, unit, earlier, found):
        passages = []
        for number, entries in enumerate(self._sessions[unit.key][0]):
            times = {"started_at": unit.modified, "ended_at": unit.modified}
            passage = Passage(number, None, number + 1, status="completed", **times)
            passages.append(describe(passage, entries))
            found(passages[-1], entries)
        return replace(self.peek(unit), passages=passages, complete=True)

    def arrange(self, own, find):
        (outline,) = own
        session = Session(outline.session, **{"title": ""} | outline.notes)
        return Arrangement(session, [Turn(p.turn, outline.unit, [p]) for p in outline.passages])

    def read(self, unit, passages):
        return (list(self._sessions[unit.key][0][passage.number]) for passage in passages)


class ManagedSource(MemorySource):
    """One that can also be changed, has sessions open, and has forks that need their sources."""

    def __init__(self, home):
        super().__init__(home)
        self.names, self.pinned, self.archived = {}, set(), set()
        self.open = {}  # a Presence by id

    def peek(self, unit):
        outline = super().peek(unit)
        source = outline.notes.get("forked_from")
        return replace(outline, needs=[source] if source else [])

    def labels(self):
        return Labels(dict(self.names), set(self.pinned), set(self.archived))

    def live(self, sessions):
        return dict(self.open)

    def manager(self):
        return nullcontext(MemoryManager(self))


class MemoryManager(Manager):
    def __init__(self, source):
        self.source = source

    def rename(self, session, name):
        self.source.names[session.id] = name

    def pin(self, session, pinned):
        _mark(self.source.pinned, [session], pinned)
        return True

    def set_archived(self, family, archived):
        _mark(self.source.archived, family, archived)
        return family

    def keep(self, family, folder):
        kept = []
        for session in family:
            (folder / session.id).write_bytes(pickle.dumps(self.source._sessions[session.id]))
            needs = [session.forked_from] if session.forked_from else []
            kept.append(Kept(session, [session.id], needs=needs, offers=[session.id]))
        return kept

    def remove(self, family):
        for session in family:
            self.source._sessions.pop(session.id, None)

    def restore(self, kept, folder):
        for member in kept:
            turns, fields = pickle.loads((folder / member.files[0]).read_bytes())
            self.source.put(member.session.id, *turns, **fields)

    def leftovers(self):
        return "Parrot may still repeat it."


def _mark(marked, sessions, present):
    ids = {session.id for session in sessions}
    marked.difference_update(ids)
    if present:
        marked.update(ids)
