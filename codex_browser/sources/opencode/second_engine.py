"""Messages of the engine behind OpenCode's `/api` routes, put into the usual form."""

from codex_browser.sources.opencode.stored import StoredMessage, objects
from codex_browser.sources.records import Json, mapping, text


def as_message(message_id: str, kind: object, data: Json, size: int) -> StoredMessage:
    info = data | {"role": kind, "second_engine": True}
    parts: list[Json]
    if not data:
        parts = [{}]
    elif kind == "user":
        parts = [{"type": "text", "text": data.get("text")}]
    elif kind == "assistant":
        model, trees = mapping(data.get("model")), mapping(data.get("snapshot"))
        info |= {"modelID": model.get("id"), "providerID": model.get("providerID")}
        parts = [{"type": "step-start", "snapshot": trees.get("start")}]
        parts += [_part(each) for each in objects(data.get("content"))]
        if "end" in trees:
            parts.append({"type": "step-finish", "snapshot": trees["end"]})
    else:
        parts = [data | {"type": kind}]
    return StoredMessage(message_id, info, parts, size)


def _part(content: Json) -> Json:
    if content.get("type") != "tool":
        return content
    state, times = mapping(content.get("state")), mapping(content.get("time"))
    usual = {
        "output": "\n".join(text(each.get("text")) for each in objects(state.get("content"))),
        "metadata": mapping(state.get("structured")),
        "time": {"start": times.get("ran") or times.get("created"), "end": times.get("completed")},
    }
    if (paths := state.get("outputPaths")) and isinstance(paths, list):
        usual["metadata"] = mapping(state.get("structured")) | {"outputPath": paths[0]}
    return {"type": "tool", "tool": content.get("name"), "state": state | usual}
