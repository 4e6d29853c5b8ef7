"""Markdown, without its markup, code, pictures and credits."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from stories.readers.columns import ReadOptions
from stories.readers.headings import Block, is_credit, read_blocks
from stories.readers.plain import read_lines
from stories.readers.records import Records
from stories.readers.text_files import NumberedLine, TextFile, suffix
from stories.sentences import ends_sentence

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# The parser needs a hundred times its input in memory, so it gets a piece at a time.
_PIECE = 1 << 16
_START = Token("start", "", 0)
_HEADING = re.compile(r"^#{1,6}(?: |$)", re.MULTILINE)
_METADATA = re.compile(r"---[ \t]*\n\w+:.*?\n(?:---|\.\.\.)[ \t]*\n", re.DOTALL)
_TITLE = re.compile(r"""^title:[ \t]*["']?(.*?)["']?$""", re.MULTILINE | re.IGNORECASE)


def is_markdown(file: TextFile) -> bool:
    is_headed = _HEADING.match(file.head.lstrip()) and len(_HEADING.findall(file.head)) > 1
    return suffix(file.path) in (".md", ".markdown") or bool(is_headed)


def read_markdown(file: TextFile, options: ReadOptions) -> Records:
    metadata = found[0] if (found := _METADATA.match(file.head)) else ""
    title = found[1] if (found := _TITLE.search(metadata)) else None
    pieces = _pieces(islice(file.lines(), metadata.count("\n"), None))
    blocks = list(chain.from_iterable(_blocks(*piece) for piece in pieces))
    is_headed = title or any(block.level for block in blocks)
    if is_headed and options.passage not in ("line", "paragraph"):
        return read_blocks(blocks, file.name, options, title)
    lines = [
        (block.line + at, f"{text}\n")
        for block in blocks
        if not block.level
        for at, text in enumerate([*block.text.split("\n"), ""])
    ]
    return read_lines(lines, "".join(text for _, text in lines)[: 4 * _PIECE], file.name, options)


def _pieces(lines: Iterator[NumberedLine]) -> Iterator[tuple[int, str]]:
    """Each stretch with its first line. It ends at a blank line outside code, if one comes."""
    piece: list[NumberedLine] = []
    size, in_code = 0, False
    for number, line in lines:
        piece.append((number, line))
        size, in_code = size + len(line), in_code != line.startswith(("```", "~~~"))
        if size > (16 * _PIECE if in_code or line.strip() else _PIECE):
            yield piece[0][0], "".join(text for _, text in piece)
            piece, size = [], 0
    if piece:
        yield piece[0][0], "".join(text for _, text in piece)


def _blocks(first_line: int, source: str) -> Iterator[Block]:
    items: list[Block] = []
    for opening, token in pairwise([_START, *_PARSER.parse(source.replace("\xa0", " "))]):
        line = first_line + (token.map or [0])[0]
        if token.type == "code_block":  # Writers indent paragraphs, and mean no code by it.
            yield Block(line, _plain(_PARSER.parseInline(token.content)[0]))
        elif token.type == "html_block":  # Most are badges, pictures or comments.
            if ends_sentence(text := _plain(_PARSER.parseInline(token.content)[0])):
                yield Block(line, text)
        elif opening.type == "heading_open":
            yield Block(line, _plain(token), level=int(opening.tag[1]))
        elif opening.type == "paragraph_open" and (text := _plain(token)):
            items.append(Block(line, text))
        if token.level == 0 and items:
            # A list tells a story only if its items are sentences.
            is_told = 2 * sum(ends_sentence(item.text) for item in items) > len(items)
            is_told = is_told and not any(is_credit(item.text) for item in items)
            yield from items if is_told or not token.type.endswith("list_close") else ()
            items = []


def _plain(inline: Token) -> str:
    def text(token: Token) -> str:
        if token.type.endswith("break") or token.content.startswith("<br"):
            return "\n"
        return token.content if token.type in ("text", "code_inline") else ""

    return "".join(map(text, inline.children or ())).strip()
