"""Export and import of jobs and work items as JSON Lines."""

from jobs.engine.importing import Imported
from jobs.transfer.exporting import export_lines
from jobs.transfer.importing import import_file, import_records

__all__ = ["Imported", "export_lines", "import_file", "import_records"]
