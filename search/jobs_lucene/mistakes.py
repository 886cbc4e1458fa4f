"""Words that would be searched for as text, but were almost surely meant as something else."""

import re

from jobs_lucene import punctuation
from jobs_lucene.errors import BadValue, shown

_OPERATORS = ("AND", "OR", "NOT", "TO")
_MODIFIER = re.compile(r"(?:[^\\~^]|\\.)*+([~^])", re.DOTALL)
_NOT_QUOTES = "'`＂＇" + punctuation.SINGLE_QUOTES + punctuation.DOUBLE_QUOTES
# What would be an operator, a bracket or a wildcard in its plain form.
_LOOKS_LIKE_SYNTAX = re.compile(rf"^[{punctuation.DASHES}－＋！＜＞＝＆｜（［｛]|(?<!\\)＊")
# `state：failed`
WIDE_COLON = re.compile(r"([^\W\d][\w.]*+)：")
REGEX = re.compile(r"/(?:[^/\\]|\\.)++/(?![^\s)])")
# `state=failed`, `attempts > 3`
COMPARISON = re.compile(
    r"(?P<name>[^\W\d][\w.]*+)(?P<space>\s*)(?P<sign>!=|<>|[<>]=?|=+)\s*(?P<value>[^\s()]*)"
)


def regex() -> BadValue:
    return BadValue(
        "Regular expressions between / and / are not supported",
        "Use the wildcards * and ?, or put the text in quotes.",
    )


def comparison(name: str, sign: str, value: str) -> BadValue:
    term = f"{name}:{sign if sign in ('<', '<=', '>', '>=') else ''}{value or 'value'}"
    negation = "NOT " if sign in ("!=", "<>") else ""
    return BadValue(
        f"{sign} does not join a field to a value",
        f"Write {negation}{shown(term)}, or put the text in quotes.",
    )


def check_word(word: str) -> None:
    if word == "TO":
        raise BadValue("TO belongs in a range", 'Write field:[a TO b], or "TO" in quotes for the word.')
    if word.isascii() and word.upper() in _OPERATORS:
        raise BadValue(
            "Operators are written in capitals", f'Write {word.upper()}, or "{word}" in quotes for the word.'
        )
    if word[0] in "&|":
        operator = "AND or &&" if word[0] == "&" else "OR or ||"
        raise BadValue(
            f"A lone {word[0]} is not an operator", f"Write {operator}, or put the text in quotes."
        )
    if word[0] in _NOT_QUOTES:
        raise BadValue(f"{word[0]} does not quote", 'Use double quotes: "like this".')
    if found := _LOOKS_LIKE_SYNTAX.search(word):
        raise look_alike(found[0][-1])
    if word[0] == "=":
        raise BadValue("= is not an operator", "Write field:value, or put the text in quotes.")
    if modifier := _MODIFIER.match(word):
        raise _modifier(modifier[1])


def unclosed_quote(text: str) -> BadValue:
    if '\\"' in text:
        advice = 'Add a closing ". A backslash just before one makes it text: leave that backslash out.'
        return BadValue("This quote is never closed", advice)
    return BadValue("This quote is never closed", 'Add a closing ", or write \\" for the character.')


def look_alike(character: str) -> BadValue:
    plain = punctuation.plain(character)
    return BadValue(
        f"{punctuation.named(character)} is not {plain}", f"Write {plain}, or put the text in quotes."
    )


def joined(character: str) -> BadValue:
    """`character` comes straight after a complete term."""
    if character in "~^":
        return _modifier(character)
    return BadValue(
        f"{shown(character)} cannot follow a term without a space",
        "Add a space, put all of the text in quotes, or write \\ before a bracket or quote that is text.",
    )


def _modifier(sign: str) -> BadValue:
    feature = "Fuzzy and proximity search (~)" if sign == "~" else "Boosting (^)"
    return BadValue(f"{feature} is not supported", f"Remove the {sign}, or write \\{sign} for the character.")
