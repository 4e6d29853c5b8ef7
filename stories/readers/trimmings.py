"""What stands in and around a story's text without being part of it."""

import html
import re

_TITLE_LINES = [
    re.compile(rf"\s*{line}[^\S\n]*\n(?=\s*\S)", re.IGNORECASE)
    for line in (
        r"[#*_ ]*(?:story )?title[*_ ]*:([^\n]{1,200})",
        r"#{1,6} ([^\n]{1,200})",
        r"\*\*([^\n*]{1,200}(?<![.!?,\"]))\*\*",
    )
]
_LABEL = re.compile(r"\s*[#*_ ]*story[*_ ]*:[*_]*", re.IGNORECASE)
_MARK = r"[-*#~=_+•·⁂§❦◆◇—–]"
# Alone on its line, or three of them between two sentences.
_SCENE_MARK = re.compile(
    rf"""^[^\S\n]*+(?:{_MARK}[^\S\n]*+)++$|(?<=[.!?"']) ++(?:{_MARK} *+){{3,}}+(?<= )""",
    re.MULTILINE,
)
_INLINE_TAG = re.compile(r"(?i)<(i|b|u|em|strong|span|a)(?: [^<>]{0,200})?>([^<]*+)</\1>")
_ENTITY = re.compile(r"&#?\w{2,8};")


def take_title(text: str) -> tuple[str, str]:
    """A first line such as `Title: The kite` or `# The kite`, and the text without it."""
    for pattern in _TITLE_LINES:
        if found := pattern.match(text):
            label = _LABEL.match(text, found.end())
            return found[1].strip('*_#" '), text[(label or found).end() :]
    return "", text


def without_scene_marks(text: str) -> str:
    return _SCENE_MARK.sub("\n\n", text)


def without_html(text: str) -> str:
    """A story may speak of `<b>`, so only a tag that is closed again counts."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), _INLINE_TAG.sub(r"\2", text))
