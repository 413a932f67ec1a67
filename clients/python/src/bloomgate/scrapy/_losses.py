"""How many new requests a filter has probably mistaken for old ones."""

from .. import Filter, Info


class Losses:
    """Sums the filter's estimated rate, which rises as it fills, over the requests it let pass."""

    def __init__(self, watched: Filter, info: Info) -> None:
        self.expected = 0.0
        self._filter = watched
        self._odds = _odds(info)
        self._passed = 0
        self._sample_interval = min(1000, info["current_capacity"] // 100 + 1)

    def count_passed(self) -> None:
        self._passed += 1

    @property
    def is_stale(self) -> bool:
        return self._passed >= self._sample_interval

    def update(self) -> None:
        odds = _odds(self._filter.info())
        self.expected += self._passed * (self._odds + odds) / 2
        self._odds, self._passed = odds, 0


def _odds(info: Info) -> float:
    """New requests skipped for each one that passes."""
    rate = info["estimated_fpr"]
    return rate / max(1 - rate, 1e-9)
