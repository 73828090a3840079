"""Record a step's operations, and from then on repeat them on the same memory.

A small step spends most of its time around its arithmetic: in Python, in autograd, and making
views and temporaries. A tape keeps the temporaries and calls only what writes to them. It needs no
compiler, is ready at once, and gives the step's own results bit for bit.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

Step = Callable[[], object]
OPENED: dict[Any, Callable[..., Any]] = {}  # our operations whose inner calls are recorded instead
PATIENCE = 8  # calls before recording, which costs about as much as that many
MOST_BYTES = 2**25  # of temporaries: a step with more is bound by its arithmetic anyway
FILLS = ("ones_like", "zeros_like", "full_like", "new_zeros", "new_ones", "new_full")
SPELLED = {"__rshift__": "bitwise_right_shift"}
UNSEEN_READS = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__repr__}


class Tape:
    """`step`, which is recorded twice and from then on replayed.

    It stays as it is if it reads a tensor's value, or if the two recordings differ, as they do
    when some of its state is in Python.
    """

    def __init__(self, step: Step) -> None:
        self.step, self.calls = step, 0
        self.first: Recorder | None = None

    def __call__(self) -> None:
        self.calls += 1
        if self.calls == PATIENCE:
            self.first = self._recorded(keeps_calls=False)
        elif self.first:
            first, second, self.first = self.first, self._recorded(keeps_calls=True), None
            if second and second.script == first.script:
                self.step = second.replay()
        else:
            self.step()

    def _recorded(self, keeps_calls: bool) -> "Recorder | None":
        with Recorder(MOST_BYTES, keeps_calls) as recorder, _Reads(recorder):
            self.step()
        return recorder if recorder.whole else None


class _Call(NamedTuple):
    run: Step
    reads: set[int] | None  # storages; None if it may give something else from the same
    writes: set[int]


class Recorder(TorchDispatchMode):
    def __init__(self, room: float = float("inf"), keeps_calls: bool = True) -> None:
        super().__init__()
        self.room, self.keeps_calls, self.whole, self.kernels = room, keeps_calls, True, 0
        self.calls: list[_Call] = []
        self.script: list[Any] = []  # the same in any two recordings of a step that can be replayed
        self.made: dict[int, tuple[int, Tensor]] = {}  # each temporary's place in it, by storage
        self.changed: set[int] = set()  # storages that are written in place

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or it would be imported, which takes a second

    def replay(self) -> Step:
        """The calls, without those that make the same temporary every time."""
        steady, calls = set(self.made) - self.changed, []
        for run, reads, writes in self.calls:
            if reads is None or not (reads | writes) <= steady:
                steady -= writes
                calls.append(run)
        if self.kernels == len(calls) == 1:
            return calls[0]

        def replay(_alive: object = self.made) -> None:
            with torch.inference_mode():
                for call in calls:
                    call()

        return replay

    def watching(self, kernel: Callable[..., None]) -> Callable[..., None]:
        """A function from outside PyTorch, which may write to any of its arguments."""

        def record(*arguments: Any) -> None:
            self.kernels += 1
            self._add_change(partial(kernel, *arguments), _storages(_flat(arguments)))
            kernel(*arguments)

        return record

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in OPENED:
            with self:
                return OPENED[op](*args)
        result, kind = op(*args, **(kwargs := kwargs or {})), _kind(op)
        by_mask = op is torch.ops.aten.index.Tensor and torch.bool in _types(args[1])
        self.whole = self.whole and self.room > 0 and not (kind == "read" or by_mask)
        if self.whole and kind != "view":
            self._note(op, kind, _aliased(args), _aliased(kwargs), _aliased(result))
        return result

    def _note(self, op: Any, kind: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        inputs, outputs = _flat([*args, *kwargs.values()]), _flat([result])
        reads, writes, name = _storages(inputs), _storages(outputs), op.overloadpacket.__name__
        described = result.tolist() if kind == "literal" else list(map(self._described, inputs))
        self.script.append((op, described))
        if kind == "change":
            method = getattr(Tensor, name, op) if name.endswith("_") else op
            self._add_change(partial(method, *args, **kwargs), writes or reads)
        elif kind == "literal":
            self._keep(outputs)
            self.calls.append(_Call(partial(result.copy_, result.clone()), set(), writes))
        elif not writes <= reads:  # else it is a view by another name
            self._keep(outputs)
            if self.keeps_calls and "empty" not in name:
                run = _writer(op, args, kwargs, result) if kind == "pure" else None
                run = run or partial(_refill, outputs, partial(op, *args, **kwargs))
                reads = set() if name in FILLS else reads
                self.calls.append(_Call(run, reads if kind == "pure" else None, writes))

    def _add_change(self, run: Step, storages: set[int]) -> None:
        self.changed |= storages
        self.calls.append(_Call(run, None, storages))

    def _keep(self, outputs: list[Any]) -> None:
        for x in outputs:
            if x is not None:
                self.made[x.untyped_storage().data_ptr()] = len(self.script), x
                self.room -= x.nbytes

    def _described(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return None if isinstance(x, torch.Generator) else repr(x)  # it is wrapped afresh
        address = x.untyped_storage().data_ptr()
        origin = -self.made[address][0] if address in self.made else address
        return origin, x.shape, x.stride(), x.storage_offset()


class _Reads(TorchFunctionMode):
    """These read a tensor's values without an operation."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in UNSEEN_READS:
            self.recorder.whole = False
        return function(*args, **kwargs or {})


@cache
def _kind(op: Any) -> str:
    if op is torch.ops.aten.lift_fresh.default:
        return "literal"  # a tensor made from Python's numbers
    if op.is_view or Tag.inplace_view in op.tags or op.namespace == "profiler":
        return "view"
    reads = Tag.data_dependent_output in op.tags or Tag.dynamic_output_shape in op.tags
    if reads and op is not torch.ops.aten.index.Tensor:
        return "read"
    if op._schema.is_mutable:
        return "change"
    known = op.namespace == "aten" and Tag.nondeterministic_seeded not in op.tags
    return "pure" if known else "other"


def _writer(op: Any, args: Any, kwargs: Any, result: Any) -> Step | None:
    """The quickest call that is seen to write an operation's result into that same tensor."""
    if isinstance(result, Tensor):
        expected = result.clone()
        for call in _spellings(op, args, kwargs, result):
            with suppress(TypeError, RuntimeError):
                call()
                if result.equal(expected):
                    return call
            result.copy_(expected)
    return None


def _spellings(op: Any, args: Any, kwargs: Any, out: Tensor) -> Iterator[Step]:
    name = SPELLED.get(op.overloadpacket.__name__, op.overloadpacket.__name__)
    function = getattr(torch._C._VariableFunctions, name, None) or getattr(torch._C._nn, name, None)
    if name in ("clone", "_to_copy"):
        yield partial(out.copy_, args[0])
    elif name in FILLS:
        yield partial(out.copy_, out.clone())
    elif function:
        paired = Tag.pointwise in op.tags and len(args) == 2 and isinstance(args[0], Tensor)
        if paired and isinstance(args[1], int | float) and not kwargs and name != "pow":
            with suppress(RuntimeError):  # the number would be made a tensor at every call
                number = torch.tensor(args[1], dtype=torch.result_type(*args), device="cpu")
                yield partial(function, args[0], number, out=out)
        yield partial(function, *args, **kwargs, out=out)
    elif hasattr(op.overloadpacket, "grad_input"):
        yield partial(op.overloadpacket.grad_input, *args, **kwargs, grad_input=out)


def _refill(recorded: list[Any], call: Step) -> None:
    """A result comes in new memory, and the later calls read the old."""
    for old, new in zip(recorded, _flat([call()]), strict=True):
        if old is not None:
            old.copy_(new)


def _aliased(x: Any) -> Any:
    """The same memory, in tensors that neither autograd nor a later `.data =` can change."""
    if isinstance(x, dict):
        return {key: _aliased(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return list(map(_aliased, x))
    return x.detach() if isinstance(x, Tensor) else x


def _flat(items: Any) -> list[Any]:
    """An operation's arguments hold lists, but no lists of lists."""
    return [x for item in items for x in (item if isinstance(item, list | tuple) else [item])]


def _types(items: Any) -> list[torch.dtype]:
    return [x.dtype for x in items if x is not None]


def _storages(items: list[Any]) -> set[int]:
    return {x.untyped_storage().data_ptr() for x in items if isinstance(x, Tensor)}
