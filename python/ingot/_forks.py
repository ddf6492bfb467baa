"""Locks that a fork waits for, so that its child finds them free and what they guard whole."""

import contextlib
import os
import threading
import weakref


class ForkSafeLock:
    def __init__(self) -> None:
        # Reentrant, since a signal handler may fork while its thread holds it.
        self._lock = threading.RLock()
        with _turnstile:
            _locks.add(self)

    def take_turn(self) -> contextlib.AbstractContextManager[bool]:
        """For `with`. Waiting here keeps a busy thread from starving a fork."""
        with _turnstile:
            return self._lock


_turnstile = threading.Lock()
_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()
_taken: list[ForkSafeLock] = []


def _before_fork() -> None:
    _turnstile.acquire()
    for lock in _locks:
        lock._lock.acquire()
        _taken.append(lock)


def _after_fork() -> None:
    while _taken:
        _taken.pop()._lock.release()
    _turnstile.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
