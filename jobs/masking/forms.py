"""Finds the secrets that text gives away by their form, such as `token=…` or a URL's password.

Every repeat that can fail is bounded or possessive, so the time is linear in the length of the text.
"""

import re
from collections.abc import Iterator

from jobs.masking import names
from jobs.masking.spans import Span

_NAMED = re.compile(
    rf"""(?<![\w-])(?=[\w-]{{0,60}}?(?:{names.HINTS}))(?P<name>[\w-]{{2,100}}+)
    (?: (?P<assigned> (?:\\{{0,4}}["'])?\]?[ ]{{0,8}}(?:=>|:=|=(?!=)|%3D)[ ]{{0,8}}
                    | \\{{0,4}}["'][ ]?:[ ]{{0,8}} | >(?=[^<\n]{{1,500}}</) )
      | (?P<colon> :[ ]{{0,8}} )
      | (?P<listed> \\{{0,4}}["'],[ ]? )
      | [ ] )""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE = re.compile(
    r"""[bu]?(?P<quote>\\{1,4}["'])(?P<escaped>(?:(?!(?P=quote)).)*+)
      | [bu]?"(?P<double>(?:\\.|[^"\n])*+) | [bu]?'(?P<single>(?:\\.|[^'\n])*+)
      | (?P<nested>[\[{(](?:[^\[\]{}()\n]++|[\[{(][^\[\]{}()\n]*+[\]})]?)*+[\]})]?)
      | (?P<bare>(?:[^\s,&;)}<"']|[,&;)}<"'](?![\w-]{1,40}=)(?=\w))++)""",
    re.VERBOSE,
)
_HEADER = re.compile(
    r"""(?:basic|bearer|token|bot|key|api-?key|jwt|negotiate|ntlm)[ ]++(?P<credential>[^\s,"']++)
      | (?:digest|oauth|hawk|signature|aws4[\w-]*+)[ ]++(?P<parameters>[^\n]++)
      | (?P<cookies>[\w.-]++=(?:"[^"\n]*+"|[^\s;"']*+)(?:;[ ]?[\w.-]++(?:=(?:"[^"\n]*+"|[^\s;"']*+))?)*+)
      | [a-z-]++[ ](?P<other>[^\s,"']{8,}+)""",
    re.IGNORECASE | re.VERBOSE,
)
_UNNAMED = re.compile(
    r"""(?:(?<!http)(?<!https)://|://(?![\w.-]{1,255}+:\d{1,5}/))  # Not a port: https://host:8443/a@b
        [^\s/:@"]{0,255}+:(?P<url_password>[^\s"]{1,255})@(?=[\w\[/])
      | [ '](?:-u|--user)(?:[ ]|',[ ]')[\w.@-]{1,255}+:(?P<login>[^\s"']++)
      | \b(?i:api|access|secret|private)[ ][Kk]ey(?:[ ]provided)?[ ]?[:=][ ]?["']?
        (?![A-Za-z]{1,15}(?![\w-]))(?P<spelled_out>[^\s,"']++)
      | ://(?P<url_token>[\w-]{20,255}+):?@
      | \b[Bb]earer[ ](?![a-z]{1,15}(?![\w.-]))(?P<bearer>[^\s,"']{8,}+)
      | -----BEGIN[ A-Z]{0,30}PRIVATE[ ]KEY[ A-Z]{0,10}-----(?P<pem>(?:[^-]++|-(?!----))++)
      | hooks\.slack\.com/services/(?P<webhook>[\w/]++)
      | [?&]sig=(?P<signed_url>[\w%+/=-]++)
      | (?<![\w-])(?P<issued> eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*+ | (?:AKIA|ASIA)[A-Z0-9]{16}\b
          | jobs_[0-9a-f]{48}\b
          | (?:[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-)[\w-]{8,}+
          | (?:sk-|AIza|pypi-)[\w-]{30,}+ )""",
    re.VERBOSE,
)
_HINT = re.compile(names.HINTS)
_HEADER_NAME = re.compile(r"(?:authorization|cookie)$", re.IGNORECASE)
_ALWAYS_ANNOUNCES = re.compile(
    r"(?:^|[-_])(?:pass(?:word|wd|phrase)|secret|apikey|authorization)$|[-_](?:token|key)$", re.IGNORECASE
)
_PROSE = re.compile(r"[^\W\d_]{1,15}[.:!?]?|\W*")
_NUMBER = re.compile(r"-?[\d.]+")
_NO_VALUE = {"", "None", "null", "True", "true", "False", "false"}
# Words that go on with a sentence, as in `password: must be longer`, and a form's message about a field.
_MESSAGE = re.compile(
    r"""(?i:an?|the|this|is|was|has|must|should|can|cannot|could|does|no|not|too|for|to|or|and|user|access
          |expected|expired|required|missing|invalid|incorrect|wrong|unknown|failed|denied|permission
          |connection|timed|40[13])[ ](?=[A-Za-z]{2,15}(?![\w=-]))
      | \[(?:ErrorDetail\(string=)?["'][A-Z][a-z]++[ ][^"'\n]{1,200}\.["']""",
    re.VERBOSE,
)


def find(text: str) -> Iterator[Span]:
    for found in _UNNAMED.finditer(text):
        yield _last_group(found)
    if not _HINT.search(text.lower()):
        return
    position = 0
    while named := _NAMED.search(text, position):
        position = named.end()
        if names.is_secret(named["name"]) and (span := _value_after(named)):
            position = span[1]
            yield span


def may_hold_secret(text: str) -> bool:
    """A quick test, for text or for a document's JSON, that most harmless values fail."""
    return "\\" in text or bool(_HINT.search(text.lower()) or _UNNAMED.search(text))


def _value_after(named: re.Match[str]) -> Span | None:
    text, name = named.string, named["name"]
    if not (named["assigned"] or named["colon"]):
        is_pair = named["listed"] and text.endswith(("('", '("'), 0, named.start())
        if not (is_pair or name.startswith("-")) or text.startswith(("-", "'-", '"-'), named.end()):
            return None
    if _MESSAGE.match(text, named.end()):
        return None
    if _HEADER_NAME.search(name) and (header := _HEADER.match(text, named.end())):
        return _last_group(header)
    # A value that is judged harmless is judged by its start, so that none is read twice in full.
    if not (start := _VALUE.match(text, named.end(), named.end() + 40)):
        return None
    value = text[slice(*_last_group(start))]
    if value in _NO_VALUE or (_NUMBER.fullmatch(value) and not names.is_secret(name, is_number=True)):
        return None
    # After a bare colon there is most often prose, as in `bad token: expired`.
    if named["colon"] and not _ALWAYS_ANNOUNCES.search(name) and _PROSE.fullmatch(start[0]):
        return None
    return _last_group(_VALUE.match(text, named.end()) or start)


def _last_group(found: re.Match[str]) -> Span:
    return found.span(found.lastgroup or 0)
