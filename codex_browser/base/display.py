"""Plain text for people: untrusted strings made harmless, and sizes and times made short."""

import re
import time

# C0 and C1 controls, line separators, bidirectional overrides and lone surrogates.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_CSI = r"\x1b\[[0-?]*[ -/]*[@-~]"
_COMMAND_END = r"[^\x07\x1b\n]*(?:\x07|\x1b\\)"
_TITLE = r"\x1b(?:\][012];|k)" + _COMMAND_END  # as xterm and screen spell it
_OSC = r"\x1b\]" + _COMMAND_END  # also links, and a shell's marks around its prompt
COLOUR_CODE = r"\x1b\[[0-9;:]*m"


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x20:
        return chr(0x2400 + code)
    return {0x7F: "␡", 0x2028: "\n", 0x2029: "\n"}.get(code, "�")


def visible(text: str) -> str:
    """Return text in which nothing but a newline or a tab can act on a terminal."""
    return re.sub(_CONTROLS, _picture, text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(visible(text[: limit * 4].strip()).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def without_codes(output: str) -> str:
    """Return a command's output without its colours and cursor movements."""
    return re.sub(_CSI, "", output) if "\x1b" in output else output


def without_titles(output: str) -> str:
    """Return a command's output without the window titles that a shell's prompt sets."""
    return re.sub(_TITLE, "", output) if "\x1b" in output else output


def as_printed(line: str) -> str:
    """Return a line as a terminal would have left it, with only its colour codes live."""
    line = line.rstrip("\r").rpartition("\r")[2]
    if "\x1b" not in line:
        return visible(line)
    parts = re.split(f"({COLOUR_CODE})", re.sub(_OSC, "", line))
    parts[::2] = [visible(without_codes(part)) for part in parts[::2]]
    return "".join(parts)


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            decimals = 1 if count < 9.95 and unit != "B" else 0
            return f"{count:.{decimals}f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def tokens(count: int) -> str:
    if count < 1000:
        return str(count)
    if count < 9950:
        return f"{count / 1e3:.1f}k"
    if count < 999_500:
        return f"{count / 1e3:.0f}k"
    return f"{count / 1e6:.1f}M" if count < 999_950_000 else f"{count / 1e9:.1f}B"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def age(moment: float) -> str:
    seconds = time.time() - moment
    units = (("y", 365 * 86_400), ("mo", 30 * 86_400), ("d", 86_400), ("h", 3600), ("m", 60))
    return next((f"{seconds // span:.0f}{unit}" for unit, span in units if seconds >= span), "now")


def local_time(moment: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    local = time.localtime(moment)
    return time.strftime(pattern.replace("%-d", str(local.tm_mday)), local)  # Windows lacks it


def iso(moment: float | None) -> str | None:
    if moment is None:
        return None
    seconds, millis = divmod(round(moment * 1000), 1000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{millis:03}Z"


def short_id(session_id: str) -> str:
    """Return the end of an id. The start is a timestamp that sessions of one minute share."""
    return session_id[-8:]


def first_few(lines: list[str], most: int = 8) -> list[str]:
    """Return the first lines of an indented list, and a count of the rest."""
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"  … and {len(lines) - most:,} more"]


def fenced(text: str, language: str = "") -> str:
    """Return the text in a Markdown code block that nothing in it can close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"
