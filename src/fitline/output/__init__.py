"""Writing files: whole or not at all, and never over an input."""

from .cells import spreadsheet_text
from .files import atomic, is_replaceable, require_output

__all__ = ["atomic", "is_replaceable", "require_output", "spreadsheet_text"]
