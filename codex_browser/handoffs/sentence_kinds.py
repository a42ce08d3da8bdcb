"""Splitting Markdown into sentences, and the phrases that show what kind each sentence is."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from codex_browser.base.display import one_line, visible

GAP = "[…]"
# Of a longer text, the two ends are read. Its middle is most likely pasted.
_READ_CHARACTERS = 20_000
_LONGEST_SENTENCE = 800
_CODE_BLOCK = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,})[^\n`]*\n(.*?)(?:^[ \t]*\1[`~]*[ \t]*$|\Z)")
_ITEM = re.compile(r"([-*+•]|\d{1,2}[.)])\s+")
_HEADING = re.compile(r"#{1,6}\s+(.+)|\*\*([^*]{1,60}?):?\*\*:?|(.{1,60})[:：]")
_TABLE_RULE = re.compile(r"[|\s:-]+")
_BOLD = re.compile(r"(`[^`]*`)|\*\*(?=\S)([^*]+)\*\*")
_CODE_OR_END = re.compile(
    r"`[^`\n]*`|\b(?:e\.g|i\.e|vs|cf|approx)\.|(?P<end>[.!?][\"”’')]*\s+|[。！？]+\s*)"
)
_ENDED = re.compile(r"[.!?:;,…。！？：][\"”’')\]]*$")
# A rule or a paragraph that was wrapped by hand goes on in lower case after a long line.
_WRAPPED = re.compile(r"(?m)^([^\n]{50,}[\w,])\n[ \t]*(?=[a-z(])")


class Sentence(Struct, frozen=True):
    text: str
    line: int
    under: str = ""  # the heading or lead-in that it follows
    is_heading: bool = False
    is_item: bool = False  # of a list
    is_row: bool = False  # of a table

    @property
    def is_question(self) -> bool:
        return self.text.endswith(("?", "？"))


def sentences(markdown: str) -> list[Sentence]:
    """Split Markdown into sentences. A block of code is kept only if it is one line."""
    text = _CODE_BLOCK.sub(_inline, visible(markdown))
    if len(text) > _READ_CHARACTERS:
        half = _READ_CHARACTERS // 2
        text = f"{text[:half]}{GAP}\n{GAP}{text[-half:]}"
    result: list[Sentence] = []
    columns: list[str] = []
    under = ""
    after_item = False
    for number, raw in enumerate(_WRAPPED.sub(r"\1 ", text).split("\n")):
        line = raw.strip().removeprefix("> ")
        if _TABLE_RULE.fullmatch(line) or not line:
            continue
        if line.startswith("|"):
            cells = [cell.strip() for cell in _plain(line).strip("|").split("|")]
            if columns:
                row = "; ".join(f"{n}: {cell}" for n, cell in zip(columns, cells, strict=False))
                result.append(
                    Sentence(one_line(row, _LONGEST_SENTENCE), number, under, is_row=True)
                )
            columns = columns or cells
            continue
        columns = []
        item = _ITEM.match(line)
        if not item and (heading := _HEADING.fullmatch(line)):
            under = _plain(next(filter(None, heading.groups()))).rstrip(":")
            after_item = False
            result.append(Sentence(f"{under}:", number, is_heading=True))
            continue
        if after_item and not item and not raw[0].isspace():
            under = ""  # the list that it led into is over
        after_item = bool(item)
        parts = _split(_plain(line[item.end() :] if item else line))
        result += (Sentence(part, number, under, is_item=bool(item)) for part in parts)
    return result


def _inline(block: re.Match[str]) -> str:
    code = block[2].strip()
    return GAP if "\n" in code or not code else f"`{code}`"


def _plain(line: str) -> str:
    return _BOLD.sub(lambda match: match[1] or match[2], line)


def _split(line: str) -> Iterator[str]:
    ends = [match.end() for match in _CODE_OR_END.finditer(line) if match["end"]]
    for start, end in zip([0, *ends], [*ends, len(line)], strict=True):
        if part := one_line(line[start:end], _LONGEST_SENTENCE):
            yield part


def joined(parts: Sequence[Sentence]) -> str:
    """Join sentences into one line. A semicolon ends a line that has no mark of its own."""
    words = [part.text if _ENDED.search(part.text) else f"{part.text};" for part in parts[:-1]]
    return " ".join([*words, *(part.text for part in parts[-1:])])


def words_of(text: str) -> str:
    """Return a text's words in lower case, with a space before and after each."""
    words = re.findall(r"\w+", text.casefold())
    return f" {' '.join(words)} "


def shortened(parts: Sequence[Sentence], room: int) -> str:
    """Return whole sentences in about `room` bytes: most from the start, some from the end."""
    if len((whole := joined(parts)).encode()) <= room:
        return whole
    prose = [part for part in parts if not part.is_row] or list(parts)
    head = _first(prose, room * 2 // 3) or prose[:1]
    rest = prose[len(head) :]
    tail = _first(rest[::-1], room - len(joined(head).encode()))[::-1]
    is_whole = len(head) + len(tail) == len(parts)
    return " ".join(filter(None, [joined(head), "" if is_whole else GAP, joined(tail)]))


def _first(parts: Sequence[Sentence], room: int) -> list[Sentence]:
    kept = []
    for part in parts:
        if (room := room - len(part.text.encode()) - 1) < 0:
            break
        kept.append(part)
    return kept


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns).replace("'", "['’]"), re.IGNORECASE)


# Where an imperative can stand.
_CLAUSE = r"(?:^|[,;:(—–] ?|\s-\s|\b(?:and|but|so|please|also|just|now|then) )"
_NOT = r"(?:n't| not| never)"

# In the person's words

RULE = _any_of(
    _CLAUSE + r"(?:never(?! ?mind)|always|don't(?! worry)|dont|do not|avoid|only|use|prefer)\b",
    _CLAUSE + r"(?:keep(?! going| at it)|leave|preserve|stick (?:to|with)|stay|skip|ensure)\b",
    _CLAUSE + r"(?:remember|stop \w+ing|no (?!idea|problem|worries|luck|change\b)\w+|not an? )",
    r"\b(?:we|you) (?:never|always|don't (?:use|want|allow)|can't|cannot|may not|only use)\b",
    r"\b(?:must|mustn't|should|shouldn't|ha(?:s|ve) to|needs? to (?:stay|be|keep|remain))\b",
    r"\b(?:make sure|instead|rather|I prefer|I don't want|from now on|going forward)\b",
    r"\b(?:unchanged|untouched|off.limits|not allowed|forbidden|no (?:more|longer) than)\b",
    r"\b(?:at most|without (?:\w+ing|any|a new|new)|under no|important:|rule:|constraint:)",
    r"不要|不能|不许|不得|必须|务必|禁止|保持|别[改动用]|しないで|ないこと|必ず|하지 ?마|반드시",
    r"^не |\b(?:нельзя|никогда|всегда|обязательно|долж[ен]\w*|вместо)\b",
    r"\b(?:niemals|immer|muss|müssen|darf|dürfen|keine?|statt|nunca|siempre|sempre|deben?|não)\b",
    r"\b(?:jamais|toujours|doit|doivent|ne \w+ pas|en vez de|au lieu de)\b",
)
POLITE_REQUEST = _any_of(r"^(?:(?:also|and),? )?(?:can|could|would|will) you\b")
RULES_HEADING = _any_of(r"\b(?:rules?|constraints?|requirements?|conventions?|criteria|musts?)\b")
CORRECTION = _any_of(
    r"^(?:no|nope|wait|wrong|stop|hold on|sorry, no)\s*[,.!:;—–-]",
    r"^(?:actually|correction|change of plan|on second thoughts?|scratch that|I meant|I said)\b",
    r"^that(?:'s| is) (?:wrong|incorrect|not (?:right|what))",
    r"^(?:不对|不是|错了|нет\b|nein\b|non,)",
)
REJECTION = _any_of(
    _CLAUSE + r"(?:revert|undo|roll back|back out|scrap|drop|forget) (?:that|it|this|those)\b",
    rf"\b(?:that|it|this) (?:did|does|wo){_NOT} (?:work|help|fix)",
)
_LEAD_IN = (
    r"^(?:(?:now|next|then|also|and|ok(?:ay)?|great|good|thanks|please|instead|actually|let's"
    r"|(?:can|could|would|will) you|I (?:want|need) you to)[,:]? )*"
)
TASK = _any_of(
    _LEAD_IN
    + r"(?:add|build|change|clean|convert|create|debug|delete|deploy|document|export|extract|find"
    r"|fix|implement|improve|investigate|make(?! sure)|migrate|move|port|refactor|remove|rename"
    r"|replace|review|rewrite|set up|speed|split|switch|update|upgrade|write)\b"
)
# The answer is all that it asks for.
ASKS_FOR_WORDS = _any_of(
    _LEAD_IN
    + r"(?:explain|describe|summari[sz]e|recap|list|(?:tell|show|remind|walk) (?:me|us))\b",
    _LEAD_IN
    + r"(?:write|draft|give|suggest) (?:\S+ ){0,5}(?:description|summary|commit message)\b",
    r"^(?:by the way|btw|(?:a |one )?(?:quick|side) question|out of curiosity)\b",
    r"^请?(?:解释|总结)|^(?:объясни|расскажи)",
)
LIKELY_REQUEST = _any_of(
    r"^(?:now|next|please|can you|could you)\b",
    r"^(?!(?:is|are|was|it|that|in|on|for|with|only|all)\b)\w+ (?:the|an?|all|our|my|every) ",
    r"\b(?:fails?|failing|crash\w*|broken?|bug|errors?|hangs|too slow|doesn't work)\b",
)
CHANGE_OF_TASK = _any_of(
    r"\b(?:forget (?:about |the |that|it\b)|change of plan|scratch that|never ?mind|cancel that)"
)
SAME_WORK = _any_of(r"^try (?:something|another|a different)\b|\bstill (?:fails|broken|the same)\b")
PROHIBITION = _any_of(
    r"\b(?:never|don't|dont|do not|must not|mustn't|no need to|no longer|skip|forget|cancel)\b"
)
# Prompts that move the work along and say nothing about it.
_URGING = (
    r"(?:(?:ok(?:ay)?|good(?: find)?|great|nice|perfect|thanks?|thank you|please|now|just|and|then"
    r"|lgtm|looks good|hi|hello|hey|go (?:on|ahead)|carry on|keep going|continue|proceed|next"
    r"|do it|try again|fix it)\b[\s,.!]*)*"
)
_COMMITTING = r"(?:commit|push)(?: (?!only|never|not|without)[\w-]+){0,4}"
GO_ON = _any_of(rf"^{_URGING}$")
CHORE = _any_of(rf"^{_URGING}(?:{_COMMITTING}|(?:re-?)?run (?:the )?tests(?: again)?)?[.!]?$")
# How we open the remarks of a review, which steer the work in hand.
REVIEW = re.compile(
    r"I reviewed the changes in .+ and have [\d,]+ remarks?\. Please address each\."
)
ASKS_WHAT_IS_LEFT = _any_of(
    r"\bwhat(?:'s| is| else is| do we have)? (?:still )?(?:left|next|remain\w*|open|missing)\b",
    r"\b(?:next steps|anything (?:else )?left)\b",
)

# In the agent's words

DEAD_END = _any_of(
    r"(?<!n't )(?<!not )(?<!never )\b(?:tried|attempted(?= \w))\b",
    rf"\b(?:did|does|wo|would){_NOT} (?:work|help|fix|solve|pan out|make (?:a|any) difference)\b",
    r"\b(?:dead end|red herring|ruled? (?:\w+ )?out|abandon\w*|gave up|no luck)\b",
    r"\bbacked (?:\w+ )?out\b",
    r"\b(?:reverted|reverting|undid|(?:I|we)(?:'ve| have)? (?:rolled|rejected|discarded))\b",
    r"\b(?:made no difference|had no effect|made (?:\w+ ){1,3}worse|no (?:safer|faster|better))\b",
    rf"\b(?:is|was){_NOT} (?:the (?:cause|problem|culprit|issue)|viable|an option)\b",
    r"\b(?:(?:first|earlier|previous) (?:attempt|approach|try)|last time it failed)\b",
    r"试过|行不通|没有效果|已回滚|не помогл|не сработал|откатил",
)
DECISION = _any_of(
    r"\b(?:I|we)(?:'ve| have)? (?:decided|chose|chosen|opted|settled on|went with|kept)\b",
    r"\b(?:I'd (?:keep|go with|use)|I recommend|decision:|on purpose|deliberately|intentionally)",
    r"\bleft (?:\S+ ){1,3}(?:alone|as is|as it is|unchanged|untouched)\b",
)
_STILL_TO_DO = (
    r"still (?:open|to do|missing|outstanding)|next steps?|remaining(?: work| steps| tasks)?"
    r"|what(?:'s| is) left|left to do|to.?do|follow.?ups?|open (?:point|question|issue|item)s?"
    r"|not (?:yet )?done(?: yet)?|outstanding|next"
)
TO_DO_HEADING = _any_of(rf"^(?:\w+ )?(?:{_STILL_TO_DO})$")
NEXT_STEP = _any_of(
    rf"^(?:{_STILL_TO_DO})\s*[:,—–]",
    r"\b(?:next step (?:is|would be)|what(?:'s| is) left is|what remains is)\b",
    r"^next,? (?:I|we)\b|\b(?:I|we)(?:'ll| will) .* next\b|下一步",
)
INTENTION = _any_of(r"\b(?:I'll|I will|I'm going to|I am going to|let me|I need to|next)\b")
OPEN_POINT = _any_of(
    r"\b(?:still (?:open|needs?|to do|missing|ha(?:s|ve) to)|not yet|remains? (?:to be|open))\b",
    rf"\b(?:have|has|had|did|could|was|were){_NOT} (?:yet |been |able to )*"
    r"(?:run|tried|test(?:ed)?|verif(?:y|ied)|check(?:ed)?|confirm(?:ed)?|reproduced?|measured?)\b",
    r"\b(?:untested|unverified|not (?:tested|verified)|not sure|unclear)\b",
    r"\b(?:TODO|follow.up|worth (?:checking|confirming))\b",
    r"\b(?:you(?:'ll| will| may| might)? (?:need|want|have) to|you should|(?:they|these) need)\b",
    r"\b(?:needs? to|should|must) be (?:checked|confirmed|verified|reviewed|tested|updated)\b",
    r"(?:^|\bso |\bplease )(?:check|verify|confirm|double.check|make sure|remember to|rotate)\b",
    r"\bbefore (?:\w+ )?(?:ships?|shipping|deploy\w*|merg\w+|releas\w+)\b|^(?:don't|do not) ",
    r"^(?:done|fixed|committed|yes), but\b",
    r"需要|尚未|还没|待办|осталось|ещё не",
)
ACKNOWLEDGEMENT = _any_of(r"^(?:done|ok(?:ay)?|committed|pushed|sure|got it|understood)[.!]?$")
EXPLANATION = _any_of(r"\b(?:because|cause[ds]?|which is why|so that|turns out|the reason)\b|, so ")

# In anyone's

# It cannot be understood without the sentence before it.
REFERS_BACK = _any_of(
    r"^(?:it|that|this|they|these|those|so|but|both|otherwise|instead)\b",
    r"^(?:\S+ ){1,3}(?:it|that|this|them)\b(?:[.,!]| (?:against|with|to|in|on|as|an?|alone|out)\b)",
    r"\bso I \w+ (?:it|that|this|them)\b",
)
