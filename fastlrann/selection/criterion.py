"""What a choice of settings is judged by, in `tune` and in the grid."""


def criterion(learns_from: str, ranking_metric: str) -> tuple[str, int]:
    """The metric that selects, and the sign that makes higher better."""
    return ("rmse", -1) if learns_from == "values" else (ranking_metric, 1)
