"""Skill discovery: the reward models and environments of the teachers `diayn` and `carml`."""
