"""Input past these limits is refused before any work is done."""

MAX_ITEM_BYTES = 1_000_000
MAX_NESTING = 32
MAX_ID_LENGTH = 1_000
MAX_CLASSIFIERS = 128
MAX_LABELS = 255
MAX_SUPPORTING_QUESTIONS = 32
MAX_TEXT_LENGTH = 50_000
"""Characters in a question, rubric, criterion or explanation."""
