"""CartPole with other physics: the task sets attributes of Gymnasium's own environment.

This shows the wiring. CartPole's dense reward needs no curriculum.
"""

import currl

problem = currl.Problem(
    "CartPole-v1",
    space=currl.TaskSpace(
        length=currl.Float(0.2, 1.5, log=True),  # half the pole, in metres
        masspole=currl.Float(0.05, 0.5),
        force_mag=currl.Float(4, 15),
    ),
    apply="attributes",  # total_mass and polemass_length, which CartPole derives, follow by themselves
    threshold=475,
    steps=300_000,
)

if __name__ == "__main__":
    print(currl.train(problem, until=problem.threshold, progress=True))
