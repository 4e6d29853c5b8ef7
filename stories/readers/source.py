"""From bytes to lines of text: gzip, encodings, line endings and the limit on a line."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from basics.errors import UserError
from stories.readers import limits
from stories.readers.results import NotACorpus

Line = tuple[int, str]
"""A line's number, from 1, and its text."""

HEAD_CHARACTERS = 1 << 18

_GZIP_MAGIC = b"\x1f\x8b"
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


class Source:
    """A text file that can be read any number of times. `head` is its start, to detect from."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self._packed = magic(path).startswith(_GZIP_MAGIC)
        if self._packed:
            self._check_archive()
        with self._bytes() as file:
            self._encoding = _encoding(file.read(4096))
        self.head = next(self.chunks(HEAD_CHARACTERS), "")
        if not self.head.strip() and len(self.head) < HEAD_CHARACTERS:
            raise NotACorpus(f"{path} is empty. Give a file that holds stories.")
        if _is_binary(self.head):
            raise NotACorpus(
                f"{path} is binary, not text. Save the stories as CSV, xlsx, Parquet, JSON or"
                " plain text; unpack any archive other than gzip."
            )

    def lines(self) -> Iterator[Line]:
        with self._text() as file:
            pieces = iter(lambda: file.readline(limits.MAX_RECORD_CHARACTERS + 1), "")
            for number, line in enumerate(pieces, start=1):
                limits.check_record(len(line), f"{self.name}, line {number}")
                # Files joined with `cat` have a byte order mark at each seam.
                yield number, _mend(line).lstrip("\ufeff")

    def chunks(self, size: int) -> Iterator[str]:
        with self._text() as file:
            while chunk := file.read(size):
                yield "\n".join(map(_mend, chunk.split("\n")))

    def _bytes(self) -> gzip.GzipFile | io.BufferedReader:
        return gzip.GzipFile(self.path) if self._packed else self.path.open("rb")

    def _text(self) -> io.TextIOWrapper:
        errors = "surrogateescape" if self._encoding == "utf-8-sig" else "replace"
        return io.TextIOWrapper(self._bytes(), self._encoding, errors)

    def _check_archive(self) -> None:
        """Unpack once without parsing, so that a bad archive is refused before any slow work."""
        unpacked = 0
        try:
            with self.path.open("rb") as packed, gzip.GzipFile(fileobj=packed) as file:
                while chunk := file.read(1 << 20):
                    unpacked += len(chunk)
                    limits.check_packing(packed.tell(), unpacked, self.name)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise UserError(
                f"{self.name} is a truncated or damaged gzip file. Download or pack it again."
            ) from None


def magic(path: Path) -> bytes:
    """The first bytes of a file, which tell binary formats apart."""
    with path.open("rb") as file:
        return file.read(8)


def suffix(path: Path) -> str:
    """The lower-cased suffix, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if head.count(0) > len(head) / 4:
        from charset_normalizer import from_bytes

        wide = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
        if match := from_bytes(head, cp_isolation=wide).best():
            return match.encoding
    return "utf-8-sig"


def _mend(line: str) -> str:
    """Read a line that is not UTF-8 as Windows-1252.

    A guess for the whole file would need all of it: the first accent may be on the last line.
    """
    if line.isascii() or not _UNDECODED.search(line):
        return line
    return line.encode("utf-8", "surrogateescape").decode("cp1252", "replace")


def _is_binary(head: str) -> bool:
    """Text has a stray control character at most; packed data has one in every ten bytes."""
    controls = len(_CONTROL.findall(head))
    return head.startswith("%PDF-") or controls > max(2, len(head) / 25) or controls == len(head)
