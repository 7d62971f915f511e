"""Multiple correspondence analysis."""

import pandas as pd
import prince
from pydantic import BaseModel

from wince_training.scales.errors import UnsupportedAnalysisError

MIN_ROWS = 10


class Mca(BaseModel):
    rows: int
    eigenvalues: list[float]  # of the indicator matrix
    adjusted_eigenvalues: list[float]  # by Greenacre's correction
    adjusted_percent: list[float]
    levels: dict[str, tuple[float, float]]  # coordinates on the first two dimensions
    pain: dict[str, tuple[float, float]]  # each class's mean row coordinates


def compute_mca(levels: pd.DataFrame, labels: pd.Series) -> Mca:
    """Analyse `levels`, one categorical column per unit. `labels` (0, 1 or NaN) is a supplementary variable."""
    levels = levels.loc[:, levels.nunique() > 1]
    if len(levels) < MIN_ROWS or levels.shape[1] < 2:
        raise UnsupportedAnalysisError(f"it needs {MIN_ROWS} rows with every unit scored, and two units that vary")
    component_count = min(int((levels.nunique() - 1).sum()), len(levels) - 1)
    model = prince.MCA(component_count, engine="scipy", correction="greenacre", one_hot_prefix_sep=" ").fit(levels)
    level_points, row_points = model.column_coordinates(levels).iloc[:, :2], model.row_coordinates(levels).iloc[:, :2]
    class_means = row_points.groupby(labels.map({0: "no pain", 1: "pain"})).mean()
    return Mca(
        rows=len(levels),
        eigenvalues=(model.svd_.s**2).tolist(),
        adjusted_eigenvalues=model.eigenvalues_.tolist(),
        adjusted_percent=pd.Series(model.percentage_of_variance_).fillna(0).tolist(),
        levels={name: tuple(point) for name, point in level_points.iterrows()},
        pain={name: tuple(point) for name, point in class_means.iterrows()},
    )
