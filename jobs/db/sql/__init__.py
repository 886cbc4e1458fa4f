"""The SQL toolkit, for the statements that the ORM cannot write or would take too long to."""

from jobs.db.sql.dialect import (
    among,
    any_of,
    for_update,
    has_one_writer,
    id_list,
    now,
    on_postgres,
    text_list,
    time,
    to_json,
)
from jobs.db.sql.reading import Row, run, select, select_for_each
from jobs.db.sql.transactions import (
    atomic,
    indexed_reads,
    let_others_write,
    lock,
    outside_transaction,
    sees_old_snapshot,
    try_lock,
)
from jobs.db.sql.writing import Model, Rows, add_up, insert, insert_new, update, update_and_select

__all__ = [
    "Model",
    "Row",
    "Rows",
    "add_up",
    "among",
    "any_of",
    "atomic",
    "for_update",
    "has_one_writer",
    "id_list",
    "indexed_reads",
    "insert",
    "insert_new",
    "let_others_write",
    "lock",
    "now",
    "on_postgres",
    "outside_transaction",
    "run",
    "sees_old_snapshot",
    "select",
    "select_for_each",
    "text_list",
    "time",
    "to_json",
    "try_lock",
    "update",
    "update_and_select",
]
