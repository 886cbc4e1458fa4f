"""Which names of parameters, keys and headers say that their value is a secret."""

import inspect
import re
from functools import lru_cache

# Every secret name holds one of these, so text can be searched for them before any name is examined.
HINTS = (
    "pass|pw|secret|token|cred(?!it)|auth|cookie|key(?!word)|session|pin|otp|cv[vc]|jwt|bearer|signature"
    "|card|recovery|verification"
)
_SECRET = re.compile(
    r"""(?: pass(?:word(?!less)|wd|phrase|code)[a-z]*? | pwd | secret | token | credential | authorization
          | cookie | session_?id | (?<![a-z])creds | card_?number | (?:recovery|verification)_?code
          | (?:api|access|private|signing|secret|encryption|licen[cs]e|auth|master|ssh|session|account
              |app|client|consumer|hmac|service|shared|subscription|deploy|admin|webhook)_?key
          | (?<![a-z])(?:pass|pw|pin|t?otp|cv[vc]|jwt|auth|bearer|signature)(?=[\d_]*$)
        )(?P<plural>s)?(?![a-z])(?P<rest>.*)""",
    re.VERBOSE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+")
_ABOUT_A_SECRET = re.compile(r"_(?:count|type|length|limit|usage|used|details|ttl|at|error|exception)$")
_LONGEST_NAME = 100


def is_secret(name: str, *, is_number: bool = False) -> bool:
    """A number is secret only under a name such as `pin` or `api_token`, not `total_tokens`."""
    holds_text, holds_number = _classify(name[-_LONGEST_NAME:])
    return holds_number if is_number else holds_text


@lru_cache(maxsize=4096)
def _classify(name: str) -> tuple[bool, bool]:
    words = _WORD_BREAK.sub("_", name).lower()
    if not (found := _SECRET.search(words)) or _ABOUT_A_SECRET.search(words):
        return False, False
    return True, not ("token" in found[0] and (found["plural"] or found["rest"]))


def secret_positions(signature: inspect.Signature) -> list[int]:
    """A job's `secret_args`. An entry `~n`, which is negative, says that any from position n on may be."""
    parameters = list(signature.parameters.values())
    # `*args, **kwargs` passes the arguments on to a function whose parameters we cannot see.
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    positions = []
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_POSITIONAL and (passes_on or is_secret(parameter.name)):
            positions.append(~position)
        elif parameter.kind <= parameter.POSITIONAL_OR_KEYWORD and is_secret(
            parameter.name, is_number=parameter.annotation in (int, "int")
        ):
            positions.append(position)
    return positions
