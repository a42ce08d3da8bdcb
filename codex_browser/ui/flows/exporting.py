"""Exporting."""

from codex_browser.base.display import size
from codex_browser.export.document import Document, parse_turns
from codex_browser.export.saving import FileInTheWayError
from codex_browser.service import exporting
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.steps import transcript_of
from codex_browser.ui.target import Target


async def export(screen: MainScreen, target: Target) -> None:
    transcript = await transcript_of(screen, target.session)
    fields = {
        "Format": list(exporting.FORMATS),
        "Detail": ["tools", "chat", "full"],
        "Secrets": ["masked", "left in"],
        "Turns": f"1-{len(transcript.turns)}" if transcript.turns else "",
        "File": exporting.file_stem(Document(transcript, ())),
    }
    lines = [
        "Detail: chat is prompts and answers, tools adds their output and diffs, "
        "and full adds reasoning and injected context. Masking is best effort."
    ]
    if not (answer := await ask(screen, "Export this session", lines, ["Save", "Copy"], fields)):
        return
    name, detail, secrets, span, path = (value.strip() for value in answer.values.values())
    turns = transcript.span(*parse_turns(span)) if span else transcript.turns
    document = Document(transcript, turns, detail, secrets == "masked")
    browser = screen.state.browser
    if answer.button == "Copy":
        text = await working(
            screen, "Exporting", lambda _: "".join(exporting.render(browser, document, name))
        )
        screen.copy(text, f"{size(len(text))}. {document.footnote}")
        return
    path = f"{path.removesuffix(f'.{name}') or exporting.file_stem(document)}.{name}"

    async def save(overwrite: bool) -> None:
        saved = await working(
            screen, "Exporting", lambda _: exporting.save(browser, document, name, path, overwrite)
        )
        screen.tell(f"Saved {saved}. {document.footnote}")

    try:
        await save(overwrite=False)
    except FileInTheWayError as error:
        if await ask(screen, "Overwrite the file?", [str(error)], ["Overwrite"], danger=True):
            await save(overwrite=True)
