"""What may stand between two lines of one statement: a line break, and the next line's margin.

These are pieces of regular expressions, for verbose patterns and plain ones alike. Each has a
bound, so a pattern that uses them stays linear in its input.
"""

import re
from collections.abc import Iterator

# A line break, or the escape for one inside a JSON string.
NEWLINE = r"(?:\r?\n|(?:\\r)?\\n)"
# As `grep -n`, `cat -n` and an agent's file reader print them.
_LINE_NUMBER = r"(?:(?:[\w./-]{1,120}[:-])?[ ]{0,12}\d{1,7}(?:[:\t→-]|\\t|[ ]{0,3}[|│]|(?=[ ])))"
# A diff's sign, a quotation mark or the start of a comment.
_SIGN = r"(?:[ ]{0,40}(?:[+>\#]|//)|[ ]?-)"
_INDENT = r"(?:[ \t]|\\t){0,80}+"
MARGIN = rf"(?>{_LINE_NUMBER}?{_SIGN}?{_INDENT})"
# From the end of one line's text to the start of the next one's.
BREAK = rf"(?:[ \t]{{0,40}}+(?:\\{{1,2}}(?={NEWLINE}))?{NEWLINE}{MARGIN})"
# The same where a shell goes on with the command.
CONTINUATION = rf"(?:\\{{1,2}}{NEWLINE}{MARGIN})"
END_OF_LINE = rf"(?=[ \t]{{0,40}}+(?:{NEWLINE}|\Z))"

_PIECE = r"(?P<piece>[^\s\"'`\\]++)"
_JOINED = rf"(?:{BREAK}(?:[+.][ ]?)?|[ ]?[+.](?:{BREAK}|[ ]?))"
_NEXT_LITERAL = rf"(?:\\n)?(?P<quote>\\?[\"'`]){_JOINED}[bru]?(?P=quote){_PIECE}(?=\\?[\"'`]|\\n)"
_AFTER_BACKSLASH = rf"\\\r?\n{_PIECE}"
_WRAPPED_LINE = rf"{BREAK}(?P<piece>[\w+/-]++=*+){END_OF_LINE}"


def further_pieces(text: str, end: int, is_block: bool = False) -> Iterator[tuple[int, int]]:
    """Yield the spans in which the value that stops at `end` goes on.

    Those are joined string literals, what follows a backslash, and the lines of a YAML block.
    """
    patterns = [_WRAPPED_LINE] if is_block else [_NEXT_LITERAL, _AFTER_BACKSLASH]
    for pattern in patterns:
        while match := re.compile(pattern).match(text, end):
            yield match.span("piece")
            end = match.end("piece")
