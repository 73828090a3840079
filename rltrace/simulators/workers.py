"""Gymnasium environments that live in worker processes, so that they step while a model trains.

A worker is a fresh interpreter, so it has a GL context of its own and never runs the user's script
again. It holds any number of environments, and ends when its parent's pipe closes.
"""

import itertools
import os
import pickle
import subprocess
import sys
import weakref
from functools import cache
from pkgutil import resolve_name
from typing import Any

import gymnasium

from rltrace.core import signals
from rltrace.core.errors import UserError
from rltrace.simulators.suite import headless_gl

WORKERS = max(1, min(8, (os.cpu_count() or 2) - 1))
BACKLOG = 32  # requests without an answer, few enough that they always fit in the pipe
_numbers = itertools.count()


class Remote(gymnasium.Env):
    """The environment `resolve_name(maker)(*arguments)`, in a worker."""

    def __init__(self, maker: str, *arguments: Any) -> None:
        self.number = next(_numbers)
        self.ticket: int | None = None
        library = (headless_gl() or os.environ).get("MUJOCO_GL", "")
        self.worker = _worker(os.getpid(), self.number % WORKERS, library)
        described = self._call("make", maker, *arguments)
        self.observation_space, self.action_space, self.metadata, self.render_mode = described
        self.close = weakref.finalize(self, self.worker.dropped.append, self.number)  # type: ignore[method-assign]

    def launch(self, action: Any) -> None:
        """Begin the step that `step` will return."""
        self.ticket = self.worker.ask(self.number, "step", (action,), {})

    def step(self, action: Any) -> Any:
        ticket, self.ticket = self.ticket, None
        return self._call("step", action) if ticket is None else self.worker.answer(ticket)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._call("reset", seed=seed)

    def render(self) -> Any:
        return self._call("render")

    def _call(self, method: str, *arguments: Any, **keys: Any) -> Any:
        return self.worker.answer(self.worker.ask(self.number, method, arguments, keys))


class _Worker:
    def __init__(self, library: str) -> None:
        threads = dict.fromkeys(["LP_NUM_THREADS", "OMP_NUM_THREADS"], "1")
        variables = {**threads, **os.environ, "MUJOCO_GL": library}
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent, which has yet to save
        )
        self.asked = self.read = 0
        self.answers: dict[int, Any] = {}
        self.dropped: list[int] = []

    def ask(self, *request: Any) -> int:
        if self.asked - self.read >= BACKLOG:
            self._read()
        dropped = [self.dropped.pop() for _ in range(len(self.dropped))]
        try:
            pickle.dump((dropped, *request), self.process.stdin)
            self.process.stdin.flush()
        except BrokenPipeError:
            raise self._lost() from None
        self.asked += 1
        return self.asked

    def answer(self, ticket: int) -> Any:
        while ticket not in self.answers:
            self._read()
        if isinstance(answer := self.answers.pop(ticket), Exception):
            raise answer
        return answer

    def _read(self) -> None:
        try:
            self.answers[self.read + 1] = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise self._lost() from None
        self.read += 1

    def _lost(self) -> UserError:
        _worker.cache_clear()
        return UserError(
            f"env: a rendering worker ended with status {self.process.wait()}. "
            "Repeat the command with its out to go on from the last checkpoint."
        )


@cache
def _worker(parent: int, place: int, library: str) -> _Worker:
    return _Worker(library)


def _serve() -> None:
    signals.ignore(signals.STOP + signals.REQUEUE)  # SLURM signals every process of a job
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    sys.unraisablehook = lambda _: None  # a half-made renderer's __del__
    envs: dict[int, Any] = {}
    answer: Any
    while True:
        dropped, number, method, arguments, keys = pickle.load(sys.stdin.buffer)
        for old in dropped:
            envs.pop(old).close()
        try:
            if method == "make":
                env = envs[number] = resolve_name(arguments[0])(*arguments[1:])
                answer = env.observation_space, env.action_space, env.metadata, env.render_mode
            else:
                answer = getattr(envs[number], method)(*arguments, **keys)
        except Exception as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    try:
        _serve()
    except (EOFError, BrokenPipeError):  # the parent has gone
        os._exit(0)
