"""What a running attempt has reported: its log, its progress and its provider's id."""

from collections import deque

from jobs.core import values
from jobs.core.work import MAX_LOGS, Outcome, Progress, Work
from jobs.worker.messages import Logged, Note, Progressed

HALF = MAX_LOGS // 2


class LogTail:
    """A log that keeps its start and its end."""

    def __init__(self) -> None:
        self._start = ""
        self._end: deque[str] = deque()
        self._end_length = 0
        self._dropped = 0

    def log(self, text: str) -> None:
        if (room := HALF - len(self._start)) > 0:
            self._start, text = self._start + text[:room], text[room:]
        if text:
            self._end.append(text)
            self._end_length += len(text)
            while self._end_length - len(self._end[0]) >= HALF:
                dropped = len(self._end.popleft())
                self._end_length -= dropped
                self._dropped += dropped

    print = log

    def text(self) -> str | None:
        end = "".join(list(self._end))
        if cut := self._dropped + max(0, len(end) - HALF):
            end = f"\n[{cut:,} characters of the log were left out here.]\n{end[-HALF:]}"
        return values.storable(self._start + end, 2 * MAX_LOGS) or None


class AttemptRecord:
    """Kept outside the handler's process, so that it outlives a crash."""

    def __init__(self, work: Work) -> None:
        self.is_shown = False
        self._log = LogTail()
        self._progress: Progress | None = None
        self._provider_task_id = work.provider_task_id

    def add(self, note: Note) -> None:
        self.is_shown = False
        if isinstance(note, Logged):
            self._log.log(note.text)
        elif isinstance(note, Progressed):
            self._progress = Progress(note.done, note.total, note.message)
        else:
            self._provider_task_id = note.id

    def fill(self, outcome: Outcome) -> Outcome:
        outcome.logs = self._log.text()
        outcome.progress = self._progress
        outcome.provider_task_id = self._provider_task_id
        return outcome
