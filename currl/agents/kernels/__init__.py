"""Acting, PPO's gradient and Adam for dense networks, compiled, one block of samples at a time.

numba's cache watches only an entry point's own file. After editing what it calls, delete `__pycache__` here.
"""

from currl.agents.kernels.acting import act
from currl.agents.kernels.advantages import estimate_advantages
from currl.agents.kernels.training import train_epoch

__all__ = ["act", "estimate_advantages", "train_epoch"]
