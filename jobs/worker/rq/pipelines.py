"""Reads the commands that RQ has put in a pipeline, so that a plain enqueue costs Redis's client less."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from hashlib import sha1
from typing import Any

from redis import ResponseError
from redis.client import Pipeline
from redis.exceptions import NoScriptError

from jobs.engine.rq.redis import MARK, Server
from jobs.engine.rq.snapshots import Fields

# Each command is its words, each as "length:word", and then a ";". The reply is that of `ask_for_mark`.
_SCRIPT = """
local replies = {redis.call('SETNX', KEYS[1], ARGV[1]), redis.call('GET', KEYS[1]), redis.call('TIME')}
local commands, words, at = ARGV[2], {}, 1
while at <= #commands do
    if string.sub(commands, at, at) == ';' then
        redis.call(unpack(words))
        words, at = {}, at + 1
    else
        local colon = string.find(commands, ':', at, true)
        at = colon + 1 + tonumber(string.sub(commands, at, colon - 1))
        words[#words + 1] = string.sub(commands, colon + 1, at - 1)
    end
end
return replies
"""
_DIGEST = sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()
_PREPARATIONS, _PUSHES = {"SADD", "HSET", "EXPIRE"}, {"RPUSH", "LPUSH"}
# The addresses of servers that run no scripts, as some stand-ins for Redis do not.
_without_scripts: set[str] = set()

# With one character for each byte, as in Fields.
Command = list[str]


def commands_in(pipeline: Pipeline) -> list[Command]:
    return [[_as_stored(word) for word in command] for command, _ in pipeline.command_stack]


def _as_stored(word: object) -> str:
    if isinstance(word, str):
        return str.__str__(word) if word.isascii() else word.encode().decode("latin-1")
    return bytes(word).decode("latin-1") if isinstance(word, bytes | memoryview) else repr(word)


def queued_by(commands: Sequence[Command], rq_ids: Mapping[str, str]) -> dict[str, Fields]:
    """The hashes that these commands write to those keys, if they enqueue them. None needs reading back."""
    hashes: dict[str, Fields] = defaultdict(dict)
    for command in commands:
        if command[0] == "HSET" and command[1] in rq_ids:
            hashes[rq_ids[command[1]]].update(zip(command[2::2], command[3::2], strict=True))
    return {
        id: fields for id, fields in hashes.items() if fields.get("status") == "queued" and "data" in fields
    }


def send_as_one(server: Server, commands: Sequence[Command]) -> list[Any] | None:
    """Send a plain enqueue as one script. None if it has not been made, and is for the pipeline to make."""
    *first, last = (command[0] for command in commands)
    # Until the push, a script that fails has done nothing that would harm if it were done again.
    if server.address in _without_scripts or last not in _PUSHES or not _PREPARATIONS.issuperset(first):
        return None
    packed = "".join("".join([f"{len(word)}:{word}" for word in command]) + ";" for command in commands)
    arguments = 1, MARK, secrets.token_hex(8), packed.encode("latin-1")
    try:
        try:
            was_set, mark, clock = server.redis.evalsha(_DIGEST, *arguments)
        except NoScriptError:
            was_set, mark, clock = server.redis.eval(_SCRIPT, *arguments)
    except ResponseError:
        _without_scripts.add(server.address)
        return None
    return [was_set, mark, [int(part) for part in clock]]
