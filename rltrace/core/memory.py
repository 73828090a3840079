"""Refuse at the start what could only end in running out of memory."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import nn

from rltrace.core.accelerate import state_of
from rltrace.core.errors import UserError
from rltrace.core.job import Algorithm, Job

FEW = 8  # members, which are built without asking
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def built(job: Job) -> Algorithm:
    """A resolved job's algorithm, if it fits. A member's size is found by building one and two."""
    if (members := job.population().size) > FEW:
        one, two = (_bytes(job.first(seeds)) for seeds in (1, 2))
        size = job.algo.peak * (one + (members - 1) * (two - one))
        if size > (room := _room(job.device)):
            raise UserError(
                f"seeds={job.seeds}: {members:,} members take about {_gb(size)}, and there is "
                f"{_gb(room)}. Use fewer seeds or shorter lists, or split them into jobs with -m."
            )
    return job.algo.build(job)


def must_fit(size: int, device: str, what: str, fix: str) -> None:
    """`size` bytes of saved state. Resuming reads a further copy into the host's memory."""
    if device == "cuda" and size > (room := _room(device)):
        raise UserError(f"{what} takes {_gb(size)}, and the GPU has {_gb(room)}. {fix}")
    needed, room = size * (1 + (device == "cpu")), _room("cpu")
    if needed > room:
        twice = f", or {_gb(needed)} while resuming" * (needed > size)
        raise UserError(f"{what} takes {_gb(size)}{twice}, and the memory is {_gb(room)}. {fix}")


def _room(device: str) -> int:
    if device == "cuda":
        return torch.cuda.mem_get_info()[1]
    room = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # none is set
        room = min(room, int(CONTAINER_LIMIT.read_text()))
    return room


def _bytes(job: Job) -> int:
    algorithm = job.algo.build(job)
    tensors = state_of(algorithm) if isinstance(algorithm, nn.Module) else []
    return sum(x.nbytes for x in tensors)


def _gb(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
