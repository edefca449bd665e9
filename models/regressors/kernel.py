"""How Cubist's and MARS's loops are compiled."""

from numba import njit

# Sums may be reordered, so that they vectorize; infinities keep their meaning.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
