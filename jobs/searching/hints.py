"""What someone may have meant by plain words that found no job."""

import re

from jobs.core import states

PLAIN_WORDS = re.compile(r'"?(\w[\w.-]*(?: \w[\w.-]*)*)"?')
OPERATORS = {"AND", "OR", "NOT"}
SCOPE = "Words with no field are looked for only in the label, the tags and the query document."


def other_fields(text: str) -> str | None:
    """A query for the same words as a state, or in the handler, the queue or the error."""
    found = PLAIN_WORDS.fullmatch(text.strip())
    if not found or OPERATORS.intersection(found[1].split()):
        return None
    words = found[1]
    if words.lower() in map(str.lower, (*states.JOB_STATES, *states.ALIASES)):
        return f"state:{words}"
    in_error = f'error:"{words}"'
    return in_error if " " in words else f"handler:*{words}* OR queue:*{words}* OR {in_error}"
