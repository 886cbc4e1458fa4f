"""What passes between a supervisor and its handler processes arrives whole."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs.core.work import MAX_LOGS
from jobs.worker.commands import CommandReader, CommandWriter
from jobs.worker.journal import JournalReader, JournalWriter
from jobs.worker.messages import Logged, StepsStored
from jobs.worker.records import LogTail

pytestmark = pytest.mark.once


def texts(luck, count):
    return [luck.choice('a\n"é😀') * luck.choice((0, 1, 50, 5_000, 70_000)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(20))
def test_a_log_keeps_exactly_its_start_and_its_end(seed):
    luck, tail = random.Random(seed), LogTail()
    pieces = texts(luck, luck.randrange(12))
    for piece in pieces:
        tail.log(piece)

    whole, half = "".join(pieces), MAX_LOGS // 2
    gap = f"\n[{len(whole) - MAX_LOGS:,} characters of the log were left out here.]\n"
    assert (tail.text() or "") == (whole if len(whole) <= MAX_LOGS else whole[:half] + gap + whole[-half:])


def test_entries_from_many_threads_arrive_whole_and_in_order_after_a_torn_one():
    reader, luck = JournalReader(), random.Random(1)
    writer = JournalWriter(*reader.far_ends)
    sent = [[Logged(number, text) for text in texts(luck, 15)] for number in range(4)]
    os.write(reader.far_ends[0], b'["Logged",9,"cut sho\n')

    received = []
    with ThreadPoolExecutor(4) as pool:
        for entries in sent:
            pool.submit(lambda entries: [writer.write(each) for each in entries], entries)
        while len(received) < 60:
            received += reader.read()

    assert [[each for each in received if each.number == number] for number in range(4)] == sent


def test_a_command_that_is_too_large_for_the_socket_waits_without_holding_up_the_sender():
    writer = CommandWriter()
    reader, sent = CommandReader(writer.far_end), [StepsStored([(1, "x" * size)]) for size in (2_000_000, 0)]
    for command in sent:
        writer.send(command)

    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(lambda: [reader.receive(), reader.receive()])
        writer.flush(patience=30)
        assert received.result(30) == sent

    writer.close()
    with pytest.raises(EOFError):
        reader.receive()
    reader._socket.close()
