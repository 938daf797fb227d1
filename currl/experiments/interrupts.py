"""Ctrl-C, put off until a run can be saved."""

import signal
import threading
import time
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # schedulers send the second


class DeferredInterrupt:
    """Inside the block a signal only sets `requested`. Another, over a second later, interrupts at once."""

    def __init__(self) -> None:
        self._requested_at: float | None = None
        self._previous: dict[int, Any] = {}

    @property
    def requested(self) -> bool:
        return self._requested_at is not None

    def _handle(self, *_: object) -> None:
        if self._requested_at is None:
            self._requested_at = time.monotonic()
        elif time.monotonic() - self._requested_at > 1:
            raise KeyboardInterrupt

    def __enter__(self) -> "DeferredInterrupt":
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._handle) for number in _SIGNALS}
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self.requested and error_type is None:
            raise KeyboardInterrupt
