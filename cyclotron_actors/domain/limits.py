"""Input past these limits is refused before any work is done."""

MAX_ITEM_BYTES = 1_000_000
MAX_NESTING = 32
MAX_ID_LENGTH = 1_000
MAX_CLASSIFIERS = 128
MAX_LABELS = 255
MAX_SUPPORTING_QUESTIONS = 32
MAX_TEXT_LENGTH = 50_000
"""Characters in a question, rubric, criterion or explanation."""
MAX_LINE_BYTES = 8_000_000
"""A line of a data file. JSON escapes can make it several times as long as its item."""
MAX_CONFIG_BYTES = 20_000_000
MAX_COLUMNS = 2_000
MAX_WORKBOOK_BYTES = 500_000_000
"""An XLSX file, unpacked. Unlike the other formats, it is read into memory."""

MAX_TRACE_CYCLES = 100_000
MAX_TRACE_MEGABYTES = 200
"""In one exported trace, which a browser has to read whole."""
