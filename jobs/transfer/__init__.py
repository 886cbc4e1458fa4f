"""Export and import of jobs and work items as JSON Lines."""

from jobs.transfer.exporting import export_lines
from jobs.transfer.importing import Imported, import_file, import_records

__all__ = ["Imported", "export_lines", "import_file", "import_records"]
