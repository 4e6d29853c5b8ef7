"""What one cell or JSON value holds: text, or a list that is spelled out in text."""

import ast
import json
import re
from collections.abc import Sequence
from itertools import zip_longest

from basics.errors import excerpt
from stories.readers.records import NOT_A_STORY, BadRecord

# What spreadsheets and data frames write into an empty cell.
_PLACEHOLDERS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"})
_LIST = re.compile(r"""\s*\[\s*(?:[\[\]{("']|array\(|list\()""")
_LITERAL = re.compile(r"(?i)-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?(e[-+]?[0-9]+)?|true|false")
_STRING = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_NUMPY = re.compile(
    rf"(?P<item>{_STRING}|[\]}})]|None)(?P<gap>\s++(?![,:\]}})]))?|array|list|,\s*+dtype=[^)]*+"
)


def cell_text(value: object) -> str:
    """A cell as text: spreadsheets turn the title 1984 into a number, and the id 7 into 7.0."""
    if isinstance(value, list | dict):
        raise BadRecord(NOT_A_STORY, f"{excerpt(value)} stands where text should be.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value)
    return "" if text.strip() in _PLACEHOLDERS else text


def scalar_text(value: object) -> str:
    """As `cell_text`, without the space around it, and empty for a list or an object."""
    return "" if isinstance(value, list | dict) else cell_text(value).strip()


def whole_number(value: object) -> int | None:
    """The number in a cell, which a spreadsheet may have saved as 2.0 or 2.00E+00."""
    try:
        number = float(scalar_text(value))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def listed(value: object) -> object:
    """The list that a cell spells out, as JSON, Python or NumPy write one, or else the value."""
    if not isinstance(value, str) or not _LIST.match(value):
        return value
    for parse in (json.loads, _parse_python):
        try:
            parsed = parse(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(parsed, list):
            return parsed
    return value


def _parse_python(text: str) -> object:
    """NumPy puts no commas between items, and Python would join such strings into one."""
    with_commas = _NUMPY.sub(lambda part: (part["item"] or "") + "," * bool(part["gap"]), text)
    return ast.literal_eval(with_commas)


def typed_columns(rows: Sequence[Sequence[str]]) -> set[int]:
    """The columns of a CSV file that hold only numbers, truth values or lists."""
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    return {at for at, cells in columns if not any(isinstance(typed(c), str) for c in cells)}


def typed(cell: str) -> object:
    if _LITERAL.fullmatch(cell):
        return json.loads(cell.lower())
    return listed(cell) if cell_text(cell) else None
