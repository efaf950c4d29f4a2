"""Users' data files: reading them, checking them, drafting a config from them, and writing exports."""

from .checking import FileSummary, check_file, checked_items
from .drafting import draft_config
from .export import write_rows
from .reader import read_items

__all__ = ["FileSummary", "check_file", "checked_items", "draft_config", "read_items", "write_rows"]
