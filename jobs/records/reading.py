from typing import Any


def fetch(reader: Any, model: Any, ids: Any) -> Any:
    return reader.fetch(model, ids)


def with_priority_words(records: Any) -> Any:
    return records
