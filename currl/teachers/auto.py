from currl.teachers.baselines import Uniform as Auto  # noqa: F401
