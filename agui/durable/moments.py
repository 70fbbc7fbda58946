"""Reads the times by which the decisions are filtered."""

from datetime import UTC, datetime, timedelta

NOT_A_MOMENT = "must be a date or a time, such as 2026-01-31 or 2026-01-31T09:30:00Z"

_EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST = datetime(2200, 1, 1, tzinfo=UTC)


def micros_of(name: str, given: datetime | str) -> int:
    """In UTC unless it has an offset, and within what an index can hold. Raises a `ValueError` with the name."""
    try:
        moment = given if isinstance(given, datetime) else datetime.fromisoformat(str(given).strip().upper())
    except ValueError:
        raise ValueError(f"{name} {NOT_A_MOMENT}") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (min(max(moment, _EPOCH + timedelta(seconds=1)), _LATEST) - _EPOCH) // timedelta(microseconds=1)
