"""Groups errors by their cause."""

import re
from functools import lru_cache
from http import HTTPStatus

from jobs.masking.spans import MASK

_LONGEST_KIND = 200
_EXCEPTION = re.compile(r"[^\W\d][\w.]*(?=:(?!//)|$)")
_REASONS = "|".join(re.escape(status.phrase) for status in HTTPStatus if status >= 300)
_EXTENSIONS = (
    "csv|tsv|txt|log|jsonl?|xml|ya?ml|html?|md|pdf|docx?|xlsx?|pptx?|zip|gz|tgz|tar|bz2|parquet|avro|sql|dat"
    "|tmp|bin|eml|png|jpe?g|gif|webp|svg|tiff?|heic|mp[34]|mov|wav"
)
_PART = re.compile(
    rf"""(?P<code> (?i: \b(?:https?(?:/[\d.]+)?|status|code|error|response|returned|responded[ ]with|smtp)
                        (?:[ _]?(?:code|error|status))?[ :=(\["']{{1,4}}[1-5]\d\d
                      | \b(?:errno|winerror|sqlstate|signal|exit[ ](?:status|code)|(?:error|with)[ ]code)
                        [ :=]{{1,2}}-?\d{{1,5}}
                      | \b[3-5]\d\d(?=:?[ ](?:(?:client|server)[ ]error|{_REASONS})) )
                 (?![\w-]|[.,]\d|[ ]?(?:ms|s|bytes|rows|items|records|results)\b) )
      | (?P<host>\b[a-z][a-z0-9+]{{1,20}}://[^\s/?'"]*+)(?P<rest>[/?][^\s'"]*[^\s'",.:;)])?
      | (?P<file> (?<=['"])(?:~?/|\.\.?/|[A-Za-z]:\\)[^'"]*+(?=['"])
                | (?<![\w/.-])(?:~?/|\.\.?/|[A-Za-z]:\\|\\\\)[^\s'"]*[^\s'",.:;)]
                | (?<![\w/.-])[\w/.-]*\.(?i:{_EXTENSIONS})\b(?![.(]\w) )
      | (?P<word>\w+(?:[-.@+]\w+)*)""",
    re.VERBOSE,
)
_WORD = re.compile(r"\w+(?:[-.@+]\w+)*")
_PREFIXED_ID = re.compile(r"(?:[a-z]{1,10}_){1,2}(?=[a-z]*[A-Z])[A-Za-z]{8,}")
_CAMEL_CASE = re.compile(r"[a-z]*+(?:[A-Z]{1,6}+[a-z]{2,}+|Id|Of|To|By|In|On|Is|At)*+[A-Z]*+s?")


def error_kind(masked: str) -> str:
    """An error's first line with its ids, numbers and files blanked. Status codes name a cause, and stay."""
    return _kind(masked[:1000].strip().partition("\n")[0])


@lru_cache(maxsize=256)
def _kind(line: str) -> str:
    exception = named[0] if (named := _EXCEPTION.match(line)) else ""
    message = _PART.sub(_blank, line[len(exception) :].replace(MASK, "0"))
    return (exception + re.sub(r"-?#(?:[\s,:-]*#)*", "#", message))[:_LONGEST_KIND]


def _blank(part: re.Match[str]) -> str:
    if part["code"]:
        return part[0]
    if part["host"]:
        return _WORD.sub(_blank_id, part["host"]) + ("/#" if part["rest"] else "")
    return "#" if part["file"] else _blank_id(part)


def _blank_id(word: re.Match[str]) -> str:
    is_id = re.search(r"[\d@]", word[0]) or _PREFIXED_ID.fullmatch(word[0]) or _is_random(word[0])
    return "#" if is_id else word[0]


def _is_random(word: str) -> bool:
    """Letters of both cases that do not read as words."""
    if len(word) < 10 or not (word.isascii() and word.isalpha()) or word.isupper() or word[1:].islower():
        return False
    capitals, vowels = sum(map(str.isupper, word)), sum(letter in "aeiouy" for letter in word.lower())
    return not _CAMEL_CASE.fullmatch(word) or (capitals * 3 > len(word) > vowels * 5)
