"""Being told to stop: by Ctrl-C, by `kill`, or by submitit before it requeues a job."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

STOP = (signal.SIGINT, signal.SIGTERM)
REQUEUE = (signal.SIGUSR2,) if hasattr(signal, "SIGUSR2") else ()
ECHO_SECONDS = 1.0  # a launcher passes on the Ctrl-C that its jobs have already had


@contextmanager
def handled(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    """Only the main thread gets signals, so elsewhere this does nothing."""
    in_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, lambda number, _: handler(number)) for n in numbers if in_main}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextmanager
def noted() -> Iterator[dict[int, float]]:
    """The signals that have come, and when. A second Ctrl-C does not wait."""
    caught: dict[int, float] = {}

    def note(number: int) -> None:
        waited = time.monotonic() - caught.setdefault(number, time.monotonic())
        if number == signal.SIGINT and waited > ECHO_SECONDS:
            raise KeyboardInterrupt

    with handled(STOP + REQUEUE, note):
        yield caught


def ignore(numbers: Iterable[int] = STOP) -> None:
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)
