"""The last step of every method: vectors are centred and evened, and turned to line up with earlier ones.

All that is one affine map, so the mean of finished rows is their finished mean. A method applies it to each table that
it publishes, and what a reader then builds from n-grams or a projection agrees with the vectors.
"""

from dataclasses import dataclass

import numpy as np

from spark_embed.vectors.space import inverse

# Of the mean variance. With fewer words than dimensions some directions have none, and are not to be blown up.
LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Finish:
    mean: np.ndarray | None = None
    axes: np.ndarray | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = rows if self.mean is None else rows - self.mean
        return rows if self.axes is None else rows @ self.axes

    @classmethod
    def evening(cls, rows: np.ndarray, exponent: float) -> Finish:
        """Centres these rows, and divides each principal direction by a power of its variance. Their size stays."""
        mean = rows.mean(axis=0, dtype=np.float64)
        centred = np.nan_to_num(rows - mean)
        if not centred.any():  # as with a single word
            return cls()
        variances, directions = np.linalg.eigh(centred.T @ centred)
        scales = np.maximum(variances, LEAST_VARIANCE * variances.mean()) ** -exponent
        scales *= np.sqrt(variances.sum() / (variances @ scales**2))
        return cls(mean.astype(np.float32), (directions * scales @ directions.T).astype(np.float32))

    def lined_up(self, rows: np.ndarray, earlier: np.ndarray) -> Finish:
        """Adds the rotation that brings these rows closest to their earlier ones. It changes no cosine."""
        if not len(rows):
            return self
        left, _, right = np.linalg.svd(np.nan_to_num(unit_length(self(rows)).T @ unit_length(earlier)).astype(float))
        rotation = (left @ right).astype(np.float32)
        return Finish(self.mean, rotation if self.axes is None else self.axes @ rotation)

    def scaled_to(self, rows: np.ndarray, earlier: np.ndarray) -> Finish:
        """Adds the factor that makes these rows as long as their earlier ones, on average."""
        length, wanted = (np.linalg.norm(each, axis=1).sum() for each in (self(rows), earlier))
        axes = np.eye(rows.shape[1], dtype=np.float32) if self.axes is None else self.axes
        return Finish(self.mean, axes * (wanted / length)) if length and wanted else self


def unit_length(rows: np.ndarray) -> np.ndarray:
    return rows * inverse(np.linalg.norm(rows, axis=1, keepdims=True))
