"""Compilation of hot loops, which happens once after an install."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler, event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


class _PlainLoopCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's compiler, less the passes that serve closures, unrolling and variables that change type."""

    SKIPPED = ("inline_closure_likes", "literal_unroll", "LiteralPropagation", "reconstruct_ssa")

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0].name() not in self.SKIPPED]
        pipeline.finalize()
        return [pipeline]


_PLAIN_LOOPS = {
    "_nrt": False,  # No reference counts.
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "pipeline_class": _PlainLoopCompiler,
}


def jit(*, allocates: bool = True, **options: Any) -> Callable[[Function], Function]:
    """`numba.njit` that keeps its machine code on disk wherever a folder is writable.

    A compiled function may call only those in its own file: numba's cache does not notice changes in
    others. Read-only arrays, which pandas hands out, compile a second time, so pass copies.

    With `allocates=False` it compiles much sooner. It may then only fill arrays that it is given, in plain
    loops, with one type for each variable and no inner functions. Powers, `int()` and `shape[i]` are each
    compiled as a function of their own there, so multiply, cast with numpy's types and unpack the shape.
    """
    lean = {} if allocates else _PLAIN_LOOPS
    options = {"error_model": "numpy", **lean, **options}

    def compiled(function: Function) -> Function:
        dispatcher = numba.njit(**options)(function)
        # With a read-only install and home there is nowhere to cache, and each process compiles anew.
        with suppress(RuntimeError):
            dispatcher.enable_caching()
        return cast(Function, dispatcher)

    return compiled


@intrinsic  # type: ignore[untyped-decorator]
def same_bits(_: Any, value: Any, kind: Any) -> Any:
    """In compiled code, a number's bits as another type of its width. `view` compiles more slowly."""

    def bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return kind.dtype(value, kind), bitcast


class _Compilations(event.Listener):  # type: ignore[misc]
    """Pauses the garbage collector while numba compiles, where it would take a tenth of the time."""

    def __init__(self) -> None:
        self.depth, self.was_collecting = 0, True
        self.watchers: list[Callable[[], None]] = []

    def on_start(self, _: object) -> None:
        if not self.depth:
            self.was_collecting = gc.isenabled()
            gc.disable()
        self.depth += 1
        while self.watchers:
            self.watchers.pop()()

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if not self.depth and self.was_collecting:
            gc.enable()


_COMPILATIONS = _Compilations()
event.register("numba:compile", _COMPILATIONS)


@contextmanager
def on_first_compilation(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` if anything has to be compiled, and not just loaded, during the `with` block."""
    _COMPILATIONS.watchers.append(tell)
    try:
        yield
    finally:
        _COMPILATIONS.watchers.clear()
