"""Parquet files, read a batch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path

from basics.errors import UserError
from stories.readers.columns import Choice
from stories.readers.results import Found, Skipped
from stories.readers.tables import Row, read_table

_BATCH_ROWS = 256


def read_parquet(path: Path, choice: Choice) -> Iterator[Found | Skipped]:
    return read_table(read_rows(path), str(path), choice)


def read_rows(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield Row(0, file.schema_arrow.names)
            number = 0
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    yield Row(number, [_decoded(cell) for cell in cells])
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError):
        raise UserError(
            f"{path} is a truncated or damaged Parquet file. Download or write it again."
        ) from None


def _decoded(cell: object) -> object:
    """Older writers store text as bytes."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell
