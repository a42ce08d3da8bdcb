"""The index looks after itself: in a sandbox, on a full disk, after damage and after erasing."""

import json
import os
import random
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from codex_browser.base.errors import UnusableIndexError
from codex_browser.catalogue import repair, sync
from codex_browser.catalogue.cache_folder import LOCK_FILE, start_afresh
from codex_browser.search import schema
from codex_browser.search.shard import Shard
from codex_browser.search.tokenizer import KINDS
from codex_browser.service import searching
from codex_browser.service.health import Monitor
from codex_browser.service.indexer import background_indexer
from tests.support.cli import PROGRAM, run_here
from tests.support.library import found, indexed, unindexed
from tests.support.real_codex import run
from tests.support.rollouts import Rollout


def session(home, prompt, answer="Done.", **turn):
    rollout = Rollout(home)
    rollout.turn(prompt, answer, **turn)
    return rollout


def cache():
    return Path(unindexed().home.home.cache)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def forbid_writing():
    """Every write starts with this lock. A folder in its place stops root as well."""
    lock = cache() / LOCK_FILE
    lock.unlink(missing_ok=True)
    lock.mkdir(parents=True)


def answer(*words):
    """What a command prints, having said in one line that the cache cannot be written."""
    result = run_here("--json", *words)
    assert result.stderr.count("Cannot write the index") == 1
    return result.json, result.stderr.splitlines()[0]


def titles(*words):
    return sorted(each["title"] for each in answer(*words)[0])


# A cache that cannot be written


def test_an_outdated_index_still_answers_and_new_sessions_are_listed(home_dir):
    old = session(home_dir, "Old one", "a heron")
    indexed()
    old.turn("More", "a stork")
    new = session(home_dir, "New one", "an egret")
    forbid_writing()
    before = contents(cache())
    listed, line = answer("list")
    assert {each["title"]: each["turn_count"] for each in listed} == {"Old one": 2, "New one": 1}
    assert line.endswith("A search does not see the latest turns.")
    assert titles("search", "heron") == titles("recall", "the heron") == ["Old one"]
    assert "an egret" in json.dumps(answer("show", new.id)[0])
    assert contents(cache()) == before
    assert run_here("delete", "--yes", "--query", "heron", check=False).returncode == 1
    assert run_here("index", check=False).returncode == 1


def from_other_code():
    indexed()
    with closing(sqlite3.connect(cache() / "catalogue.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 1")


def zeroed():
    indexed()
    (cache() / "catalogue.sqlite").write_bytes(bytes(8192))


@pytest.mark.parametrize("prepare", [lambda: None, from_other_code, zeroed])
def test_without_a_usable_index_the_home_itself_is_read(home_dir, user_home, prepare):
    rollout = session(home_dir, "Feed the birds", "a heron")
    prepare()
    forbid_writing()
    before = contents(user_home)
    (listed,), line = answer("list")
    assert (listed["id"], listed["turn_count"]) == (rollout.id, 1)
    assert "A search sees only titles, repositories and branches" in line
    assert "a heron" in json.dumps(answer("show", rollout.id)[0])
    assert titles("search", "birds") == titles("recall", "birds") == ["Feed the birds"]
    assert titles("search", "heron") == []
    for command in (
        ["usage"],
        ["stats"],
        ["secrets"],
        ["changes", rollout.id],
        ["journal", rollout.id],
    ):
        answer(*command)
    assert contents(user_home) == before
    (cache() / LOCK_FILE).rmdir()
    assert found(indexed(), "heron") == ["Feed the birds"]


def test_what_is_too_much_to_read_each_time_is_listed_and_counted(home_dir, monkeypatch):
    monkeypatch.setattr(repair, "MOST_BYTES", 10)
    rollout = session(home_dir, "Feed the birds", "a heron")
    forbid_writing()
    (listed,), line = answer("list")
    assert listed["title"] == "Feed the birds" and "The turns of 1 session" in line
    assert "a heron" in json.dumps(answer("show", rollout.id)[0])


@pytest.mark.parametrize("before", ["loading", "searching"])
def test_an_index_that_another_instance_has_just_rebuilt_is_used(home_dir, monkeypatch, before):
    """Rebuilding it again would take it from under that one, which would then do the same."""
    session(home_dir, "Feed the birds", "a heron")
    browser = indexed()
    home = browser.home.home
    lock = sync.write_lock

    def begin_rebuild():
        for file in cache().glob("*.sqlite*"):
            file.unlink()

    def wait_for_rebuild(*arguments):
        monkeypatch.setattr(sync, "write_lock", lock)
        start_afresh(home)
        indexed()
        (cache() / "theirs").touch()
        return lock(*arguments)

    monkeypatch.setattr(sync, "write_lock", wait_for_rebuild)
    if before == "loading":
        monkeypatch.setattr(browser, "_sync", lambda *_: begin_rebuild() or {})
        browser.update()
    else:
        begin_rebuild()
    assert len(searching.search(browser, "heron").best) == 1
    assert (cache() / "theirs").exists()


def test_a_damaged_shard_that_cannot_be_rebuilt_is_said_to_be_unseen(home_dir):
    session(home_dir, "Feed the birds", "a heron")
    indexed()
    next(cache().rglob("*.idx")).write_bytes(b"")
    forbid_writing()
    results, line = answer("search", "birds")
    assert len(results) == 1 and "A search sees only titles" in line


def test_the_screen_lists_a_home_that_can_have_no_index(home_dir):
    session(home_dir, "Feed the birds")
    forbid_writing()
    browser = unindexed()
    with background_indexer(browser.scope.homes) as indexer:
        first = next(indexer.reports())
    indexer.reports = lambda: [first]
    monitor, seen = Monitor(browser, indexer), []
    monitor.listen(lambda: seen.append(monitor.refresh()))
    assert [each.title for each in browser.sessions.values()] == ["Feed the birds"]
    assert "A search sees only titles" in seen[0].problems[-1]


def test_a_full_disk(home_dir, user_home):
    session(home_dir, "Feed the birds", "a heron")
    folder, program = shlex.quote(str(user_home / ".cache")), shlex.join(PROGRAM)
    mount = f"mkdir -p {folder} && mount -t tmpfs -o size=16k none {folder}"
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-rm", "sh", "-c", mount]).returncode
    ):
        pytest.skip("no small file system can be mounted")
    script = f"{mount} && {program} list --json"
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True)
    assert [each["title"] for each in json.loads(done.stdout)] == ["Feed the birds"]
    assert len(done.stderr.splitlines()) == 1 and "full" in done.stderr


@pytest.mark.sandboxed
def test_inside_the_read_only_sandbox_of_codex(codex, home_dir):
    session(home_dir, "Feed the birds", "a heron")
    indexed()
    thread = codex.start(sandbox="read-only")
    thread.turn(
        "Look it up.", run("echo can$((1 + 1))run"), run(shlex.join([*PROGRAM, "recall", "heron"]))
    )
    items = codex.model.requests[-1].body["input"]
    probe, output = (item["output"] for item in items if item["type"] == "function_call_output")
    if "can2run" not in probe:
        pytest.skip(f"Codex's sandbox does not work here: {probe}")
    assert "exited with code 0" in output and "turn 1 answer: a heron" in output
    assert output.count("Cannot write the index") == 1


# Damage


def overwrite(path, position, data):
    """As a bad disk would: the size and the time stay."""
    stat = path.stat()
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data[: stat.st_size - position])
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def answers():
    browser = indexed()
    queries = ("heron", "eron", "hreon", '"grey heron"', "file:pond7.py", "stork3 -egret")
    results = [searching.search(browser, query).best for query in queries]
    return dict(browser.sessions), [[each.as_json() for each in best] for best in results]


@pytest.mark.slow
def test_damage_anywhere_changes_no_answer(home_dir, tmp_path):
    for number in range(3):
        patches = {f"lake/pond{each}.py": "x\n" for each in range(300 if number else 0)}
        rollout = session(
            home_dir, f"Count {number}", f"a grey heron, stork{number}3", patches=patches
        )
        rollout.turn("Again", f"stork{number + 1}")
    expected, chance = answers(), random.Random(1)
    sound = shutil.copytree(cache(), tmp_path / "sound")
    by_suffix = {path.suffix: path for path in sorted(cache().glob("text-0/[!.]*"))}
    for path in [by_suffix[each] for each in sorted(by_suffix)] + [
        cache() / "catalogue.sqlite"
    ] * 8:
        shutil.rmtree(cache())
        shutil.copytree(sound, cache())
        data = path.read_bytes()
        position = chance.choice([at for at, byte in enumerate(data) if byte])
        flipped = bytes([data[position] ^ 1 << chance.randrange(8)])
        damage = chance.choice([(position, flipped), (position // 512 * 512, bytes(512))])
        overwrite(path, *damage)
        assert answers() == expected, (path.name, damage)


def test_damage_is_noticed_in_a_shard_that_is_open(home_dir):
    session(home_dir, "Feed the birds", "a heron")
    browser = indexed()
    assert found(browser, "birds")
    overwrite(next(cache().rglob("*.term")), 0, bytes(200))
    with pytest.raises(UnusableIndexError):
        found(browser, "heron")
    assert len(searching.search(browser, "heron").best) == 1


# Erasing


def words_in_dictionaries():
    """Tantivy's files and the lists of words are compressed, so their bytes show little."""
    words = set()
    for folder in cache().glob("text-*"):
        shard = Shard.current(folder, None)
        for field in (*KINDS, schema.PROSE, schema.WORK, schema.COMMITS):
            words |= {word for word, _ in shard.searcher.terms_with_prefix(field, "")}
        for vocabulary in shard.vocabularies.values():
            words |= set(vocabulary.containing("zyx"))
    return words


@pytest.mark.parametrize("trashed_first", [False, True])
def test_no_word_of_an_erased_session_is_left_in_the_cache(codex, home_dir, trashed_first):
    session(home_dir, "Feed the birds", "a heron")
    secret = session(home_dir, "zyxprompt", "zyxanswer", patches={"zyxfile.py": "zyxline\n"})
    indexed()
    secret.turn("zyxlater", commands=[("zyxcommand", "zyxoutput")], reasoning="zyxthought")
    indexed()
    assert {"zyxprompt", "zyxline", "zyxoutput"} <= words_in_dictionaries()
    if trashed_first:
        run_here("--codex", codex.binary, "delete", "--yes", secret.id)
        indexed()
    run_here("--codex", codex.binary, "delete", "--forever", "--yes", secret.id)
    assert [word for word in words_in_dictionaries() if "zyx" in word] == []
    assert [path for path, data in contents(cache()).items() if b"zyx" in data] == []
    assert found(indexed(), "heron") == ["Feed the birds"]
