"""Text from jobs, made harmless to a terminal, a line-based tool and a spreadsheet."""

import logging
import re

# Control characters, line separators, overrides of the writing direction, and halves of surrogate pairs.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
FORMULA = re.compile(r'[\s"]*[=+@-]')


def one_line(text: str) -> str:
    """The text with each unsafe character, tabs and newlines included, written as its Python escape."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def lines(text: str, indent: str = "") -> str:
    """Like `one_line`, but keeping line breaks; the indent stops a later line from passing as our own."""
    return f"\n{indent}".join(one_line(line.expandtabs(4)) for line in re.split(r"\r?\n", text))


def cell(text: str) -> str:
    """A field of tab-separated output, which a spreadsheet will not run as a formula."""
    text = one_line(text)
    return f"'{text}" if FORMULA.match(text) else text


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return lines(super().format(record), indent="  ")
