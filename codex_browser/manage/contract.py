"""The JSON of disk use. As in `export.contract`, fields may only be added."""

from codex_browser.manage.disk import Share
from codex_browser.service.shapes import Json


def disk_share(share: Share) -> Json:
    return {
        "label": share.label,
        "bytes": share.bytes,
        "sessions": share.sessions,
        "query": share.query,
    }
