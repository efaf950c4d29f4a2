"""One reader for each file format. All yield rows by column name."""

from __future__ import annotations

import csv
import gzip
import zipfile
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json

from ..domain.definition import CyclotronDefinition
from ..domain.errors import MissingExtra
from ..domain.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_NESTING, MAX_WORKBOOK_BYTES
from .cells import unguard_formula
from .faults import Fault
from .header import HEAD_ROWS, Cells, Row, find_header, named_rows, require_distinct


def read_rows(path: Path, definition: CyclotronDefinition | None) -> Iterator[Row]:
    """The definition only helps to find a table's header."""
    try:
        if (read := _READERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)) is None:
            path.stat()
            raise Fault(f"the name does not tell the format; give a file that ends in {', '.join(_READERS)}")
        yield from read(path, definition)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Fault(f"this is not a whole gzip file ({error}); compress or download it again") from None
    except OSError as error:
        raise Fault(f"{error.strerror or error}; check the path") from None


def _lines(path: Path, mode: str, **text: str) -> Iterator[Any]:
    opener: Callable[..., IO[Any]] = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, mode, **text) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), file.read(0)), 1):
            if len(line) > MAX_LINE_BYTES:
                raise Fault(f"the line is over the limit of {MAX_LINE_BYTES:,} bytes; put one item on a line", number)
            yield line


def _json_lines(path: Path, definition: CyclotronDefinition | None) -> Iterator[Row]:
    for number, line in enumerate(_lines(path, "rb"), 1):
        line = line.removeprefix(BOM_UTF8)
        try:
            # Unlike orjson, this parser takes the NaN that Python writes for an empty dataframe cell.
            row = from_json(line, cache_strings="keys")
        except ValueError as error:
            if not (text := line.decode().strip()):
                continue
            if "recursion limit" in str(error):
                raise Fault(f"this nests deeper than the limit of {MAX_NESTING} levels; flatten it", number) from None
            cause = str(error).replace("at line 1 column", "at character").partition(" at line")[0]
            raise Fault(
                f"{text[:40]!r} is not valid JSON ({cause}); write one whole JSON object on each line", number
            ) from None
        if type(row) is not dict:
            raise Fault("this is not a JSON object; write one {…} on each line, with no list around them", number)
        yield number, row


def _delimited(path: Path, definition: CyclotronDefinition | None, usual: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    lines = _lines(path, "rt", encoding="utf-8-sig", newline="")
    head = list(islice(lines, HEAD_ROWS))
    # What ends the file's lines is a plain line break inside a cell, on whichever system the file was saved.
    ending = head[0].removeprefix(head[0].rstrip("\r\n")) if head else ""
    whole = (line.replace(ending or "\n", "\n") for line in chain(head, lines))

    def fit(delimiter: str) -> tuple[int, int]:
        """Expected names in the header, then rows of one width. `csv.Sniffer` is misled by titles and by prose."""
        rows = _sample(head, delimiter)
        header = find_header(rows, definition)
        widths = Counter(len(cells) for _, cells in rows if cells)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return header.known if header else 0, count if width > 1 else 0

    delimiter = max(usual + ",;\t|", key=fit)
    rows = _cells(whole, delimiter)
    if header := find_header(_sample(head, delimiter), definition):
        yield from named_rows(rows, header)
    elif late := next((number for number, cells in rows if "".join(cells).strip()), None):
        raise Fault(f"the header must be in the first {HEAD_ROWS} lines; remove the lines above it", late)


def _sample(head: list[str], delimiter: str) -> list[Cells]:
    """The head may end inside a quoted cell, and a wrong delimiter misplaces the quotes."""
    rows: list[Cells] = []
    with suppress(Fault):
        rows.extend(_cells(head, delimiter, strict=False))
    return rows


def _cells(lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[Cells]:
    reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            _limit_columns(len(cells), number)
            yield number, [unguard_formula(cell) for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        fix = "close the double quote that opens a cell here, and write a quote inside a cell twice"
        raise Fault(f"the quotes do not match ({error}); {fix}", number) from None


def _limit_columns(count: int, number: int | None = None) -> None:
    if count > MAX_COLUMNS:
        raise Fault(f"there are {count:,} columns and the limit is {MAX_COLUMNS:,}; remove some", number)


def _workbook(path: Path, definition: CyclotronDefinition | None) -> Iterator[Row]:
    try:
        from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum
    except ImportError:
        raise MissingExtra.named("tables", f"{path}: reading XLSX") from None
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise Fault(f"unpacked, this is over the limit of {MAX_WORKBOOK_BYTES:,} bytes; save it as CSV")
        with CalamineWorkbook.from_path(path) as workbook:
            visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = [
                sheet for name in visible if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height
            ]
    except (zipfile.BadZipFile, CalamineError) as error:
        raise Fault(f"this is not a readable workbook ({error}); save it again as XLSX, with no password") from None

    def rows_of(sheet: CalamineSheet) -> Iterator[Cells]:
        """A failed formula reads as it would in CSV, not as an empty cell."""
        rows: Iterable[Any] = sheet.iter_rows(preserve_errors=True)
        for number, cells in enumerate(rows, 1):
            _limit_columns(len(cells))
            yield number, [cell.value if isinstance(cell, CellError) else cell for cell in cells]

    heads = [(sheet, list(islice(rows_of(sheet), HEAD_ROWS))) for sheet in sheets]
    tables = [(sheet, header) for sheet, head in heads if (header := find_header(head, definition))]
    best = [(sheet, header) for sheet, header in tables if header.known == max(other.known for _, other in tables)]
    if len(best) > 1:
        names = ", ".join(repr(sheet.name) for sheet, _ in best)
        raise Fault(f"the sheets {names} could each be the data; keep one, and hide or remove the others")
    for sheet, header in best:
        yield from named_rows(rows_of(sheet), header)


def _parquet(path: Path, definition: CyclotronDefinition | None) -> Iterator[Row]:
    try:
        from pyarrow import ArrowException, TimestampType, parquet, schema, timestamp
    except ImportError:
        raise MissingExtra.named("tables", f"{path}: reading Parquet") from None
    with path.open("rb") as file:
        try:
            table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            names = [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]
            _limit_columns(len(names))
            require_distinct(names)
            # Dataframes write nanoseconds, and Python's times stop at microseconds.
            types = schema(
                field.with_type(timestamp("us", field.type.tz)) if isinstance(field.type, TimestampType) else field
                for field in map(table.schema_arrow.field, names)
            )
            stored = table.iter_batches(batch_size=256, columns=names, use_threads=False)
            batches = (batch.cast(types, safe=False) for batch in stored)
            yield from enumerate((row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict")), 1)
        except (ArrowException, OSError, KeyError, ValueError) as error:
            raise Fault(f"this is not a readable Parquet file ({error}); export it again") from None


_READERS: dict[str, Callable[[Path, CyclotronDefinition | None], Iterator[Row]]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_lines,
    ".csv": partial(_delimited, usual=","),
    ".tsv": partial(_delimited, usual="\t"),
    ".xlsx": _workbook,
    ".parquet": _parquet,
}
