"""The shards: keeping them current, damage, and a cache that cannot be written."""

import os
import shutil
from pathlib import Path

import pytest
import tantivy

from codex_browser.base.errors import UnusableIndexError
from codex_browser.catalogue.sync import Sync
from codex_browser.model import Message, Passage
from codex_browser.search import shard, shard_writer
from codex_browser.search.schema import word_query
from codex_browser.search.shard_writer import TantivyIndex
from tests.support.memory_source import chat
from tests.support.searching import found, ran, searcher_of


def shard_of(source):
    return Path(source.home.cache, "text-0")


@pytest.mark.parametrize(
    ("limit", "value"), [("_FEW_WORDS", 0), ("_FEW_WORDS", 100), ("_COLLECTED_BYTES", 0)]
)
def test_a_searcher_follows_changes(source, monkeypatch, limit, value):
    monkeypatch.setattr(shard_writer, limit, value)
    source.put("a", chat("heron"), chat("stork"))
    searcher = searcher_of(source)
    before = searcher.search("stork")
    for number in range(10):  # enough commits for a merge
        source.put("a", chat(f"egret{number}"))
        Sync(source, TantivyIndex()).update()
        searcher.library.refresh()
        assert found(searcher, f"gret{number}") == ["a"]
    assert found(searcher, "heron OR stork OR egret0") == []
    assert [session.id for session in before.results()] == ["a"]


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_a_passage_is_replaced_or_removed_wherever_its_batch_ends(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(shard_writer, "_BATCH_DOCUMENTS", batch)
    puts = [(1, 0, "heron"), (1, 1, "stork"), (2, 0, "crane"), (2, 1, "ibis"), (1, 0, "egret")]
    with TantivyIndex().writing(str(tmp_path)) as writer:
        for unit_id, number, word in puts:
            writer.put(unit_id, Passage(number, None, 0), [Message("prompt", word)])
        writer.remove(2, 1)
        writer.commit()
    searcher = tantivy.Index.open(str(tmp_path)).searcher()
    left = [word for *_, word in puts if searcher.search(word_query("prompt", word)).count]
    assert left == ["stork", "crane", "egret"]


def test_words_of_any_script_are_listed_even_after_a_kill(source, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    source.put("a", chat("цапля"))
    searcher = searcher_of(source)
    source.put("b", chat("ερωδιός 東京タワー _private 4ever"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shard_writer, "_COLLECTED_BYTES", 0)
        patch.setattr(shard_writer.Vocabulary, "create", kill)
        Sync(source, TantivyIndex()).update()
    Sync(source, TantivyIndex()).update()
    searcher.library.refresh()
    assert found(searcher, "апля") == ["a"]
    assert found(searcher, "ρωδιο 京タワ rivate ever") == ["b"]


def test_a_removed_word_that_comes_back_is_listed(source, monkeypatch):
    source.put("a", chat("heron"), chat("stork"))
    searcher = searcher_of(source)
    for collected_bytes, word in ((0, "egret"), (1000, "stork")):
        monkeypatch.setattr(shard_writer, "_COLLECTED_BYTES", collected_bytes)
        source.put("a", chat("heron"), chat(word))
        Sync(source, TantivyIndex()).update()
        searcher.library.refresh()
        assert found(searcher, word[1:]) == ["a"]


def test_a_shard_that_was_opened_before_its_words_were_listed_is_opened_again(source, monkeypatch):
    source.put("a", chat("heron"))
    searcher, create = searcher_of(source), shard_writer.Vocabulary.create

    def search_and_create(*args):
        searcher.library.refresh()
        found(searcher, "tork")
        create(*args)

    monkeypatch.setattr(shard_writer, "_COLLECTED_BYTES", 0)
    monkeypatch.setattr(shard_writer.Vocabulary, "create", search_and_create)
    source.put("b", chat("stork"))
    Sync(source, TantivyIndex()).update()
    searcher.library.refresh()
    assert found(searcher, "tork") == ["b"]


def test_a_change_is_searchable_and_told_before_the_wait_for_a_merge(source, monkeypatch):
    source.put("a", chat("heron"))
    searcher, events, close = searcher_of(source), [], shard_writer.Writer.close
    monkeypatch.setattr(
        shard_writer.Writer, "close", lambda self: (events.append("wait"), close(self))
    )

    def changed():
        searcher.library.refresh()
        events.append(found(searcher, "stork"))

    source.put("a", chat("heron"), chat("stork"))
    Sync(source, TantivyIndex(), changed).update()
    assert events == [["a"], "wait"]


def test_a_huge_output_is_whole_across_its_pieces(source, monkeypatch):
    monkeypatch.setattr(shard_writer, "_DOCUMENT_CHARACTERS", 5000)
    monkeypatch.setattr(shard_writer, "_COLLECTED_BYTES", 500)
    source.put("a", chat("hello", "ok", ran("cat", " ".join(f"w{n}x" for n in range(3000)))))
    searcher = searcher_of(source)
    for n in [*range(845, 855), 2998]:
        assert found(searcher, f'"w{n}x w{n + 1}x"') == ["a"]
    assert found(searcher, '"x"') == []
    search = searcher.search("w5x w2999x")
    assert len(search.hits(next(search.results()))) == 1


def flip_a_byte(path):
    stat, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 4 if path.suffix != ".words" else -5] ^= 0xFF
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize(
    "name", ["*.term", "*.idx", "*.pos", "*.fast", "meta.json", "prompt.words"]
)
def test_damage_is_never_a_silent_miss(source, name, damage):
    source.put("a", chat("a heron"))
    searcher_of(source)
    damage(next(shard_of(source).glob(name)))
    with pytest.raises(UnusableIndexError):
        found(searcher_of(source), "eron")
    Sync(source, TantivyIndex()).rebuild()
    assert found(searcher_of(source), "eron") == ["a"]


def test_a_shard_that_is_gone_is_not_taken_for_a_new_one(source):
    source.put("a", chat("heron"))
    searcher_of(source)
    shutil.rmtree(shard_of(source))
    source.put("b", chat("stork"))
    with pytest.raises(UnusableIndexError):
        found(searcher_of(source), "heron")


def test_a_writer_that_finds_damage_has_the_index_rebuilt(source):
    source.put("a", chat("heron"))
    searcher_of(source)
    flip_a_byte(next(shard_of(source).glob("*.idx")))
    source.put("b", chat("stork"))
    assert set(found(searcher_of(source), "heron OR stork")) == {"a", "b"}


def test_erasing_leaves_no_word(source):
    source.put("secret", chat("zyxquorble"))
    source.put("kept", chat("heron"))
    searcher_of(source)
    source.remove("secret")
    Sync(source, TantivyIndex()).erase()
    assert found(searcher_of(source), "heron") == ["kept"]
    opened = shard.Shard.current(shard_of(source), None)
    assert opened.searcher.terms_with_prefix("prompt", "") == [("heron", 1)]
    assert list(opened.vocabularies["prompt"].containing("zyx")) == []


def test_a_shard_is_searched_where_its_lock_cannot_be_taken(source):
    source.put("a", chat("heron"))
    searcher_of(source)
    lock = shard_of(source) / ".tantivy-meta.lock"
    lock.unlink()
    lock.mkdir()  # which stops root as well, unlike a mode
    assert found(searcher_of(source), "heron") == ["a"]


def test_the_files_are_the_owners_alone(source):
    source.put("a", chat("heron"))
    found(searcher_of(source), "heron")
    paths = [shard_of(source), *shard_of(source).iterdir()]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
