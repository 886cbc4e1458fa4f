import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_LONGEST_SHOWN = 80


def shown(text: str) -> str:
    """A user's text, cut short and made safe to put in a message."""
    cut = text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"
    return _CONTROLS.sub(" ", cut)


class BadValue(ValueError):
    """A value that a field refuses. The parser adds where it stands."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice


class QueryError(ValueError):
    """A query that is refused. `position` is the index of `token` in `text`."""

    def __init__(self, text: str, position: int, token: str, problem: str, advice: str) -> None:
        super().__init__(text, position, token, problem, advice)
        self.text = text
        self.position = position
        self.token = token
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        where = f" (`{shown(self.token)}` at position {self.position + 1})" if self.token else ""
        return f"{self.problem}{where}. {self.advice}"

    @property
    def excerpt(self) -> str:
        """The query around the token, and a second line that points at it."""
        start = max(0, self.position - _LONGEST_SHOWN // 2)
        line = shown(self.text[start:])
        indent = self.position - start
        return f"{line}\n{' ' * indent}{'^' * max(1, min(len(self.token), len(line) - indent))}"
