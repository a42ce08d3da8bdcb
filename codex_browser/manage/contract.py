"""The JSON of disk use. As in `export.contract`, fields may only be added."""

from codex_browser.export.contract import Json
from codex_browser.manage.disk import Share


def disk_share(share: Share) -> Json:
    return {
        "label": share.label,
        "bytes": share.bytes,
        "sessions": share.sessions,
        "query": share.query,
    }
