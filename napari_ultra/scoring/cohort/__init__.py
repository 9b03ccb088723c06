"""Many slides into one folder of results, in this process or on a Dask cluster."""

from napari_ultra.scoring.cohort.job import Settings
from napari_ultra.scoring.cohort.run import COHORT_FILE, SlideOutcome, score_cohort

__all__ = ["COHORT_FILE", "Settings", "SlideOutcome", "score_cohort"]
