"""Files of rows, read and written as streams. Each format is a module, named in `formats.py`."""

from flowmill.files.rows.formats import RowReader, check_writable_format, read_rows, write_results
from flowmill.files.rows.row import Batch, Layout, Row

__all__ = ["Batch", "Layout", "Row", "RowReader", "check_writable_format", "read_rows", "write_results"]
