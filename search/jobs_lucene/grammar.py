"""Runs luqum's grammar over our tokens."""

import copy
import importlib
from functools import partial
from types import SimpleNamespace
from typing import Any

from luqum.head_tail import TokenValue
from luqum.tree import Item, Word
from ply import yacc

from jobs_lucene.errors import QueryError
from jobs_lucene.tokens import Token


def _load_parser() -> Any:
    """Import luqum's parser, trusting the tables that it ships with.

    Python 3.13 dedents docstrings, so PLY would take the grammar for a changed one: it would print
    warnings and try to write new tables into site-packages.
    """
    original = yacc.yacc
    yacc.yacc = partial(original, optimize=True)
    try:
        return importlib.import_module("luqum.parser").parser
    finally:
        yacc.yacc = original


_PARSER = _load_parser()


def parse(text: str, tokens: list[Token]) -> Item:
    """luqum's tree. Each item's `pos` is where it starts; a phrase is a `Word` with its quotes."""
    stream = map(_for_ply, tokens)
    # PLY keeps its stacks on the parser, so each parse has its own.
    parser = copy.copy(_PARSER)
    parser.errorfunc = partial(_refuse, text, tokens)
    return yacc.LRParser.parse(parser, lexer=SimpleNamespace(token=lambda: next(stream, None)))


def _for_ply(token: Token) -> SimpleNamespace:
    value = Word(token.text) if token.kind in ("TERM", "PHRASE") else TokenValue(token.text)
    value.pos, value.size = token.position, len(token.text)
    return SimpleNamespace(type=token.kind, value=value, token=token)


def _refuse(text: str, tokens: list[Token], unexpected: SimpleNamespace | None) -> None:
    """The tokenizer has matched the brackets, so what is left to go wrong is a missing term."""
    index = tokens.index(unexpected.token) if unexpected else len(tokens)
    if index and tokens[index - 1].kind != "LPAREN":
        token, problem = tokens[index - 1], "needs a term after it"
    else:
        token, problem = tokens[index], "needs a term before it"
    raise QueryError(text, token.position, token.text, f"{token.text} {problem}", "Add one, or remove this.")
