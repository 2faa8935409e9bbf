"""One definition of each call, for blocking and asyncio callers alike.

Calls are coroutines that only ever wait on a transport. The blocking transport never suspends,
so on it a coroutine runs to its end in one step, with no event loop. `call` and `streaming_call`
take that step for a `Blocking` owner, and give type checkers the right signature for each owner.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast, overload

Args = ParamSpec("Args")
Result = TypeVar("Result")


class Blocking:
    """Its calls return their results."""


class Awaiting:
    """Its calls are awaited."""


def finish(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        work.send(None)
    except StopIteration as end:
        return cast(Result, end.value)
    raise RuntimeError("A blocking call waited on something other than its transport.")


def _iterate(items: AsyncGenerator[Result, None]) -> Generator[Result, None, None]:
    try:
        while True:
            yield finish(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


def _bind(method: Callable[..., Any], owner: object, drive: Callable[[Any], Any]) -> Any:
    if owner is None:
        return method
    if not isinstance(owner, Blocking):
        return MethodType(method, owner)
    return MethodType(wraps(method)(lambda *args, **named: drive(method(*args, **named))), owner)


class call(Generic[Args, Result]):
    def __init__(
        self, method: Callable[Concatenate[Any, Args], Coroutine[Any, Any, Result]]
    ) -> None:
        self._method = method

    @overload
    def __get__(self, owner: Blocking, _: type, /) -> Callable[Args, Result]: ...
    @overload
    def __get__(self, owner: object, _: type, /) -> Callable[Args, Coroutine[Any, Any, Result]]: ...
    def __get__(self, owner: object, _: type, /) -> Any:
        return _bind(self._method, owner, finish)


class streaming_call(Generic[Args, Result]):
    def __init__(
        self, method: Callable[Concatenate[Any, Args], AsyncGenerator[Result, None]]
    ) -> None:
        self._method = method

    @overload
    def __get__(
        self, owner: Blocking, _: type, /
    ) -> Callable[Args, Generator[Result, None, None]]: ...
    @overload
    def __get__(
        self, owner: object, _: type, /
    ) -> Callable[Args, AsyncGenerator[Result, None]]: ...
    def __get__(self, owner: object, _: type, /) -> Any:
        return _bind(self._method, owner, _iterate)
