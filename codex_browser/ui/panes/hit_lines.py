"""Finding the line of a hit within one item, drawing only the blocks that have it."""

from codex_browser.search.matching import Matcher
from codex_browser.search.tokenizer import fold
from codex_browser.ui.layout import Layout, Place


def best_line(layout: Layout, group: int, value: object, matcher: Matcher | None) -> Place | None:
    numbers = layout.blocks_of(group, value)
    if not (matcher and numbers):
        return None
    by_block = {n: matcher.rate(fold(layout.blocks(group)[n].text)) for n in numbers}
    block = max(by_block, key=lambda number: by_block[number])
    lines = layout.lines(group, block)
    if not (by_block[block] and lines):
        return None
    # A phrase that wraps is on no one line, but it is on that and the next together.
    texts = [fold(line.plain.strip(" │")) for line in lines]
    pairs = (f"{text} {following}" for text, following in zip(texts, [*texts[1:], ""], strict=True))
    ratings = [
        (matcher.rate(pair), matcher.rate(text)) for pair, text in zip(pairs, texts, strict=True)
    ]
    return Place(group, block, ratings.index(max(ratings)))


def next_line(
    layout: Layout, after: Place, value: object, step: int, matcher: Matcher
) -> Place | None:
    for block in layout.blocks_of(after.group, value)[::step]:
        is_ahead = (block - after.block) * step >= 0
        if is_ahead and matcher.rate(fold(layout.blocks(after.group)[block].text)):
            for number, line in list(enumerate(layout.lines(after.group, block)))[::step]:
                place = Place(after.group, block, number)
                is_beyond = place > after if step > 0 else place < after
                if is_beyond and matcher.rate(fold(line.plain)):
                    return place
    return None
