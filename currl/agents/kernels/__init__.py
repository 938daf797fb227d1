"""Acting, PPO's gradient and Adam, compiled.

There are two layouts, which share the loss, the optimiser and the threads. `dense` runs `sheets`, whose
vectors lie along the samples, so that thin layers waste no lanes. `wide` runs `rows`, whose vectors lie
along the features, so that convolutions and a few long sequences waste none.

numba's cache watches only an entry point's own file. After editing what it calls, delete `__pycache__` here.
"""

from currl.agents.kernels.advantages import estimate_advantages

__all__ = ["estimate_advantages"]
