"""Whether one model's lead over another, user by user, is more than chance."""

import numpy as np


def interval(figures: np.ndarray) -> tuple[float, float]:
    """The 95% interval of their mean, by Student's t."""
    from scipy.special import stdtrit  # which is slow to load

    if len(figures) < 2:
        return np.nan, np.nan
    reach = stdtrit(len(figures) - 1, 0.975) * figures.std(ddof=1) / np.sqrt(len(figures))
    return float(figures.mean() - reach), float(figures.mean() + reach)


def paired_p(gains: np.ndarray) -> float:
    """The two-sided p-value of Student's paired test."""
    from scipy.special import stdtr

    if len(gains) < 2 or not np.ptp(gains):
        return np.nan
    t = gains.mean() / gains.std(ddof=1) * np.sqrt(len(gains))
    return float(2 * stdtr(len(gains) - 1, -abs(t)))
