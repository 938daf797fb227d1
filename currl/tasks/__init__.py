"""Task spaces, their dimensions, and batches of tasks. NumPy only."""

from currl.tasks.batch import Tasks
from currl.tasks.dimensions import Array, Choice, Dimension, Float, Index, Int
from currl.tasks.region import Region, RegionSpec
from currl.tasks.space import TaskSpace

__all__ = [
    "Array",
    "Choice",
    "Dimension",
    "Float",
    "Index",
    "Int",
    "Region",
    "RegionSpec",
    "TaskSpace",
    "Tasks",
]
