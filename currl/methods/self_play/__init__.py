"""Asymmetric self-play's players and their environment. The rules are in `currl.teachers.self_play`."""
