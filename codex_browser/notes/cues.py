"""The turns of phrase by which a sentence shows what it is. Most are English.

They only choose the field in which it is quoted. A sentence that none fits is still a fact.
"""

import re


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
TASK = _any_of(
    r"^(?:(?:now|next|then|also|and|ok(?:ay)?|great|good|thanks|please|instead|actually|let's"
    r"|(?:can|could|would|will) you|I (?:want|need) you to)[,:]? )*"
    r"(?:add|build|change|clean|convert|create|debug|delete|deploy|document|export|extract|find|fix"
    r"|implement|improve|investigate|make(?! sure)|migrate|move|port|refactor|remove|rename|replace"
    r"|review|rewrite|set up|speed|split|switch|update|upgrade|write)\b"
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
