"""Principal components."""

import numpy as np
from jaxtyping import Float


def principal_axes(
    centred: Float[np.ndarray, "rows features"], count: int | None = None
) -> tuple[Float[np.ndarray, " axes"], Float[np.ndarray, "features axes"]]:
    """Variances and unit axes, the largest first. Given a `count`, no more than that, or than the rows span."""
    rows, features = centred.shape
    by_rows = count is not None and rows < features
    variances, axes = np.linalg.eigh((centred @ centred.T if by_rows else centred.T @ centred) / rows)
    variances, axes = variances[::-1][:count].clip(0), axes[:, ::-1][:, :count]
    if by_rows:
        variances, axes = variances[: rows - 1], centred.T @ axes[:, : rows - 1]
        axes /= np.maximum(np.linalg.norm(axes, axis=0), 1e-30)
    # LAPACK's signs are arbitrary.
    return variances, axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(axes.shape[1])])
