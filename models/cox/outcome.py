"""Survival targets, in scikit-survival's layout."""

import numpy as np
from numpy.typing import ArrayLike

FEWEST_DEATHS_TO_TRAIN = 40
"""The Elastic-Net Cox cross-validates on half the deaths, so each of ten folds can expect two."""


def checked_outcome(time: ArrayLike, event: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Times as float64 and events as booleans, or a ValueError."""
    times, events = np.asarray(time, np.float64), np.asarray(event)
    if times.ndim != 1 or times.shape != events.shape:
        raise ValueError("time and event must be one-dimensional and of equal length")
    if not np.isfinite(times).all() or (times < 0).any():
        raise ValueError("every time must be finite and not negative; drop rows without follow-up")
    if events.dtype != bool and not ((events == 0) | (events == 1)).all():
        raise ValueError("every event must be true or false (1 or 0)")
    return np.ascontiguousarray(times), np.ascontiguousarray(events, bool)


def survival_target(time: ArrayLike, event: ArrayLike) -> np.ndarray:
    """The structured array that the survival estimators take as `y`."""
    times, events = checked_outcome(time, event)
    y = np.empty(len(times), [("event", bool), ("time", np.float64)])
    y["event"], y["time"] = events, times
    return y


def time_and_event(y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Unpacks a structured array whose first field is the event and whose second is the time."""
    target = np.asarray(y)
    names = target.dtype.names
    if names is None or len(names) != 2 or target.dtype[0].kind != "b":
        raise ValueError(
            "y must be a structured array of a boolean event and then a time; "
            "build it with survival_target(time, event)"
        )
    return checked_outcome(target[names[1]], target[names[0]])
