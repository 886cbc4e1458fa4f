"""Splits a query into the tokens of luqum's grammar.

luqum's own lexer takes `!null` and `&&` for words, `-1h` for a negation and a URL for a regular
expression, all without complaint. Completion uses this one too, on text that is not finished.
"""

import re
from dataclasses import dataclass

from jobs_lucene import dates, mistakes
from jobs_lucene.errors import BadValue, QueryError, shown
from jobs_lucene.fields import Field, Fields

MOST_BYTES, MOST_TERMS, MOST_LEVELS = 64 * 1024, 1024, 32

_SPACE = re.compile(r"[\s\ufeff\u200b]*")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_OPERATOR = re.compile(r"""(?:AND|OR|NOT)(?![^\s()\[{"“„])|&&|\|\||!(?!=)""")
_KINDS = {"AND": "AND_OP", "&&": "AND_OP", "OR": "OR_OP", "||": "OR_OP", "NOT": "NOT", "!": "NOT"}
_FIELD = re.compile(r"""([^\W\d][\w-]*+(?:\.(?:[^\s:()\[\]{}"“”\\]|\\.)*+)?)\s*:""")
# Between straight quotes a curly one is text; failing that, any kind closes any kind.
PHRASE = re.compile(r""""(?:[^"\\]|\\.)*+"|["“”„](?:[^"“”\\]|\\.)*+["“”]""", re.DOTALL)
_WORD = re.compile(r"""(?:(?!&&|\|\|)[^\s()\[\]{}"“”„\\]|\\.)++""", re.DOTALL)
_UNFINISHED = re.compile(rf"""["“”„\[{{].*|{_WORD.pattern}|.""", re.DOTALL)
_RANGE = re.compile(r"[\[{]([^\[\]{}]*+)[\]}]")
_NOT_EQUAL = re.compile(r"(!=|<>)\s*([^\s()]*)")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]")
_PREFIX = re.compile(r"[+-][^\s)+-]")
_TO = re.compile(r"(?<=\s)TO(?=\s)")
_ENDS_A_TERM = re.compile(r"$|[\s)\ufeff\u200b]|&&|\|\||(?:AND|OR)\b")


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    text: str
    position: int


@dataclass(frozen=True, slots=True)
class Place:
    """Where a word starts, whose value it is, whose group it is in, and whether it follows a whole term."""

    start: int
    field: str | None
    group: str | None
    after_term: bool


def last_place(text: str, fields: Fields) -> Place:
    """The place of the word that `text` ends in, or else of one that would come next."""
    return _Scanner(text, fields).last_place()


def tokenize(text: str, fields: Fields) -> list[Token]:
    if len(text) > MOST_BYTES or len(text.encode(errors="replace")) > MOST_BYTES:
        raise QueryError(
            text, 0, text[:20], "The query is longer than 64 KB", "Split it into several searches."
        )
    if found := _UNSTORABLE.search(text):
        raise QueryError(
            text, found.start(), ascii(found[0])[1:-1], "This character is not text", "Remove it."
        )
    return _Scanner(text, fields).scan()


class _Scanner:
    def __init__(self, text: str, fields: Fields) -> None:
        self.text = text
        self.fields = fields
        self.position = 0
        self.tokens: list[Token] = []
        # Each open parenthesis, and the name of the field that it is a group of.
        self.groups: list[tuple[Token, str | None]] = []
        # The name of the field whose value comes next.
        self.pending: Token | None = None
        self.terms = self.prefixes = 0

    def scan(self) -> list[Token]:
        while self._skip_space():
            start = self.position
            try:
                self._next()
            except BadValue as bad:
                token = mistakes.REGEX.match(self.text, start) or _WORD.match(self.text, start)
                raise self._error(start, token[0] if token else self.text[start], bad) from None
        self._require_no_pending()
        if self.groups:
            raise self._error(
                self.groups[-1][0].position, "(", BadValue("This ( is never closed", "Add a ).")
            )
        return self.tokens

    def last_place(self) -> Place:
        while self._skip_space():
            place = self._place()
            try:
                self._next()
                # OR may be the start of ORGANIZATION_ID.
                unfinished = self.tokens[-1].kind == "TERM" or self.tokens[-1].text.isalpha()
            except (BadValue, QueryError):
                # Whatever is refused counts as one term. An open quote or range runs to the end.
                self.position = place.start
                refused = self._see(PHRASE) or self._see(_RANGE) or self._see(_UNFINISHED)
                assert refused
                unfinished = refused[0] not in ("+", "-")
                self._emit("TERM" if unfinished else "MINUS", refused[0])
                self.pending = None
            if unfinished and self.position == len(self.text):
                return place
        return self._place()

    @property
    def field(self) -> Field | None:
        return self.fields.find(self._name) if self._name else None

    @property
    def _name(self) -> str | None:
        return self.pending.text if self.pending else self._group

    @property
    def _group(self) -> str | None:
        return self.groups[-1][1] if self.groups else None

    def _place(self) -> Place:
        after_term = bool(self.tokens) and self.tokens[-1].kind in ("TERM", "PHRASE", "RBRACKET", "RPAREN")
        return Place(self.position, self._name, self._group, after_term)

    def _next(self) -> None:
        character = self.text[self.position]
        if operator := self._see(_OPERATOR):
            self._operator(_KINDS[operator[0]], operator[0])
        elif character in "()":
            self._parenthesis(character)
        elif character in "[{":
            self._range()
        elif sign := self._see(_NOT_EQUAL):
            name = self.pending.text if self.pending else "field"
            raise mistakes.comparison(name, sign[1], sign[2])
        elif character in "<>":
            self._comparison(character)
        elif character in "+-" and not self._sign_is_part_of_value():
            self._prefix(character)
        elif not self._field_name():
            self._value()

    def _operator(self, kind: str, text: str) -> None:
        if kind == "NOT":
            self.prefixes += 1
            self._require_depth(self.prefixes)
        else:
            self._require_no_pending()
        self._emit(kind, text)

    def _parenthesis(self, character: str) -> None:
        if character == "(":
            self.groups.append((self._emit("LPAREN", "("), self._name))
            self._require_depth(len(self.groups))
            self.pending, self.prefixes = None, 0
            return
        self._require_no_pending()
        if not self.groups:
            raise BadValue("This ) closes nothing", "Remove it, or add a ( before it.")
        self.groups.pop()
        self._emit("RPAREN", ")")
        self._require_end_of_term()

    def _sign_is_part_of_value(self) -> bool:
        signed = self.field is not None and self.field.signed
        if signed and self._see(_SIGNED_NUMBER):
            return True
        if self.pending and self.text[self.position] == "-":
            name = shown(self.pending.text)
            raise BadValue(
                "A minus cannot follow a field", f"Write NOT {name}:value, or put the value in quotes."
            )
        return self.pending is not None

    def _prefix(self, sign: str) -> None:
        if not self._see(_PREFIX):
            raise BadValue(f"{sign} must come straight before a term", "Move it, or put the text in quotes.")
        self._emit("PLUS" if sign == "+" else "MINUS", sign)

    def _field_name(self) -> bool:
        """Take `name:` if it starts here, rather than a value that holds a colon."""
        found = self._see(_FIELD)
        if not found or (self.pending and not self.text[self.position - 1].isspace()):
            return False
        if self.fields.find(found[1]) is None:
            if self.field or self.text.startswith("//", found.end()):
                return False
            if found[1].lower() == "_exists_":
                raise BadValue("_exists_ is not supported", "Write field:* to find where a field is set.")
            raise self._error(self.position, found[1], self.fields.unknown(found[1]))
        self._require_no_pending()
        self.pending = self._emit("TERM", found[1])
        self.position = found.end() - 1
        self._emit("COLUMN", ":")
        return True

    def _comparison(self, character: str) -> None:
        sign = character + "=" * self.text.startswith("=", self.position + 1)
        token = self._emit("LESSTHAN" if character == "<" else "GREATERTHAN", sign)
        if not self._skip_space() or self._see(_OPERATOR) or self.text[self.position] == ")":
            raise self._error(
                token.position, sign, BadValue(f"{sign} has no value", "Add a number or a date.")
            )
        self._value(compared=True)

    def _range(self) -> None:
        found = self._see(_RANGE)
        if not found:
            raise BadValue("This range is never closed", "Write [a TO b], or put the text in quotes.")
        ends = [end.strip() for end in _TO.split(found[1])]
        if len(ends) != 2 or not all(ends):
            problem = BadValue("A range is two ends with TO, in capitals, between them", "Write [a TO b].")
            raise self._error(self.position, found[0], problem)
        self._emit("LBRACKET", found[0][0])
        for kind, text in [("TERM", ends[0]), ("TO", "TO"), ("TERM", ends[1]), ("RBRACKET", found[0][-1])]:
            self.position = self.text.index(text, self.position)
            self._emit(kind, text)
        self._end_term()

    def _value(self, *, compared: bool = False) -> None:
        if phrase := self._see(PHRASE):
            self._emit("PHRASE", phrase[0])
        elif word := self._see(_WORD):
            self._check_word(word[0])
            token = self._emit("TERM", word[0])
            alone = self.pending or compared
            is_date = self.field.kind == "date" if self.field else compared
            if alone and is_date and (more := self._see(dates.CONTINUATION)):
                quoted = '"' + (token.text + more[0]).replace('"', "") + '"'
                raise BadValue("A space ends a date", f"Put all of it in quotes: {shown(quoted)}.")
        elif self.text[self.position] in '"“”„':
            raise mistakes.unclosed_quote(self.text[self.position :])
        else:
            character = self.text[self.position]
            raise BadValue(
                f"{character} cannot stand here", f"Remove it, or write \\{character} for the character."
            )
        self._end_term()

    def _check_word(self, word: str) -> None:
        if self._see(mistakes.REGEX):
            raise mistakes.regex()
        found = None if self.field else self._see(mistakes.COMPARISON)
        if found and (not found["space"] or self.fields.find(found["name"])):
            raise mistakes.comparison(found["name"], found["sign"], found["value"])
        if not self.pending and (found := self._see(mistakes.WIDE_COLON)) and self.fields.find(found[1]):
            raise mistakes.look_alike("：")
        if not self.field and word.startswith((":", "*:")) and word != "*:*":
            raise BadValue("A colon needs a field before it", "Write field:value, or put the text in quotes.")
        mistakes.check_word(word)

    def _end_term(self) -> None:
        self.terms += 1
        if self.terms > MOST_TERMS:
            raise BadValue(f"The query has more than {MOST_TERMS:,} terms", "Split it into several searches.")
        self.pending, self.prefixes = None, 0
        self._require_end_of_term()

    def _require_end_of_term(self) -> None:
        if self._see(_ENDS_A_TERM):
            return
        character = self.text[self.position]
        raise self._error(self.position, character, mistakes.joined(character))

    def _require_no_pending(self) -> None:
        if self.pending:
            name = self.pending
            problem = BadValue(f"{shown(name.text)} has no value", "Add one after the colon, or * for any.")
            raise self._error(name.position, f"{name.text}:", problem)

    def _require_depth(self, depth: int) -> None:
        if depth > MOST_LEVELS:
            raise BadValue(f"The query is nested more than {MOST_LEVELS} levels deep", "Flatten it.")

    def _see(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.position)

    def _skip_space(self) -> bool:
        space = self._see(_SPACE)
        assert space
        self.position = space.end()
        return self.position < len(self.text)

    def _emit(self, kind: str, text: str) -> Token:
        self.tokens.append(Token(kind, text, self.position))
        self.position += len(text)
        return self.tokens[-1]

    def _error(self, position: int, token: str, bad: BadValue) -> QueryError:
        return QueryError(self.text, position, token, bad.problem, bad.advice)
