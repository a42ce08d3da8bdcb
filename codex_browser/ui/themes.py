"""The two themes. Drawing code names a style from here, and never a colour."""

from functools import cache

from rich.color import parse_rgb_hex
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.theme import Theme as StyleSet
from textual.theme import Theme

_COLOURS = {
    "dark": {
        "ground": "#16181d", "surface": "#1e222a", "cursor": "#2a3140", "line": "#3d4454",
        "text": "#d7dbe3", "muted": "#8f97a8", "accent": "#7fb0ff", "good": "#8fcf86",
        "bad": "#f58a8f", "warning": "#e6bf73", "violet": "#c5a3f5", "cyan": "#72c9d6",
        "added": "#19291f", "removed": "#321d22", "added_word": "#26502f",
        "removed_word": "#652a33", "hit": "#594a1c",
        "heat1": "#34507d", "heat2": "#4a73b5", "heat3": "#6b9ceb", "heat4": "#b3d1ff",
    },
    "light": {
        "ground": "#fcfcfa", "surface": "#f0f1f0", "cursor": "#dfe7f5", "line": "#c2c7d0",
        "text": "#23272f", "muted": "#5f6777", "accent": "#1c5bc4", "good": "#1d7433",
        "bad": "#bd2635", "warning": "#8a5c00", "violet": "#7540bf", "cyan": "#0b6e7d",
        "added": "#e7f6e8", "removed": "#fdecec", "added_word": "#b7e6bd",
        "removed_word": "#f7c3c5", "hit": "#fbe79b",
        "heat1": "#b4ccf2", "heat2": "#7aa5e8", "heat3": "#3c76d6", "heat4": "#123f8c",
    },
}  # fmt: skip
_INKS = ("muted", "accent", "good", "bad", "warning", "violet", "line")
_HEAT = ("heat1", "heat2", "heat3", "heat4")
_SHADES = ("surface", "cursor", "added", "removed", "added_word", "removed_word")
_STYLES = {
    **{name: f"{{{name}}}" for name in (*_INKS, *_HEAT)},
    **{name: f"on {{{name}}}" for name in _SHADES},
    "heading": "bold {accent}", "hit": "bold underline {text} on {hit}",
    "this_hit": "bold underline reverse {warning} on {ground}", "selected": "reverse",
    "thought": "italic {muted}", "keyword": "{violet}", "string": "{good}", "number": "{warning}",
    "name": "{accent}", "builtin": "{cyan}", "comment": "italic {muted}",
    "markdown.code": "{cyan}", "markdown.block_quote": "{muted}", "markdown.hr": "{line}",
    "markdown.item.bullet": "{muted}", "markdown.item.number": "{muted}", "markdown.list": "none",
    "markdown.link": "{accent}", "markdown.link_url": "underline {accent}",
    "markdown.table.border": "{line}", "markdown.table.header": "bold",
    **{f"markdown.h{level}": "bold" for level in range(1, 7)},
}  # fmt: skip
THEMES = tuple(_COLOURS)


def theme(name: str) -> Theme:
    colours = _COLOURS[name]
    return Theme(
        name,
        primary=colours["accent"],
        accent=colours["accent"],
        success=colours["good"],
        warning=colours["warning"],
        error=colours["bad"],
        foreground=colours["text"],
        background=colours["ground"],
        surface=colours["surface"],
        panel=colours["cursor"],
        dark=name == "dark",
        variables={"border-blurred": colours["line"], "text-muted": colours["muted"]},
    )


def output_colours(name: str) -> TerminalTheme:
    """Return the sixteen colours that commands print in."""
    inks = ("muted", "bad", "good", "warning", "accent", "violet", "cyan", "text")
    rgb = {role: parse_rgb_hex(colour[1:]) for role, colour in _COLOURS[name].items()}
    return TerminalTheme(rgb["ground"], rgb["text"], [rgb[ink] for ink in inks])


@cache
def console(name: str) -> Console:
    """Return a console that resolves a theme's styles and lays text out. It prints nothing."""
    styles = StyleSet({key: style.format(**_COLOURS[name]) for key, style in _STYLES.items()})
    return Console(theme=styles, width=200, markup=False, emoji=False, highlight=False, quiet=True)
