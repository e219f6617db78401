"""How long to wait before trying again."""


class Backoff:
    """Pauses that double from `first` up to `longest`, in seconds."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest = first, longest
        self._next = first

    def next(self, at_least: float = 0) -> float:
        """`at_least` is what the other side asked for. It counts for up to a minute."""
        pause, self._next = self._next, min(self._next * 2, self._longest)
        return max(pause, min(at_least, 60))

    def reset(self) -> None:
        self._next = self._first
