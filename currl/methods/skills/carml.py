"""CARML's E-step, and the trials on which its meta-learner trains.

Departures: the encoder is dense, not convolutional. The learner is shown each reward relative to the earlier
ones of its trial, where the paper whitens it by each task's running statistics.
"""

import numpy as np

from currl.methods.skills.classifier import Classifier
from currl.methods.skills.episodes import SkillEpisodes, flat_width
from currl.methods.skills.mixture import TrajectoryMixture
from currl.methods.skills.worlds import StepResult, World, flattened
from currl.state import Stateful
from currl.tasks import Tasks
from currl.teachers.skills import Carml

FRAMES = 8  # the states that stand for a trajectory, drawn evenly at random
EMBEDDING = 8
_TRAJECTORIES, _NUMBERS = 1024, 16_000_000  # limits on the reservoir
_ALTERNATIONS, _UPDATES = 2, 40  # in an E-step: fits of the mixture, and the encoder's updates after each
_MAX_DEVIATIONS, _REWARD_SCALE = 6.0, 0.05


class SkillClusters(Stateful):
    """An encoder and a mixture, fitted to an even sample of all the trajectories so far."""

    state_fields = (
        *("encoder", "mixture", "rng", "reservoir", "trajectories", "frames"),
        *("centres", "spreads", "steps", "next_round"),
    )

    def __init__(self, teacher: Carml, width: int, n_envs: int) -> None:
        self._teacher = teacher
        self.rng = np.random.default_rng(teacher.rng.integers(2**63))
        self.encoder = Classifier([width, 64, EMBEDDING, teacher.skills], int(self.rng.integers(2**31)))
        self.mixture = TrajectoryMixture(teacher.skills, EMBEDDING)
        size = max(min(_TRAJECTORIES, _NUMBERS // (FRAMES * width)), 4 * teacher.skills)
        self.reservoir = np.zeros((size, FRAMES, width), np.float32)
        self.frames = np.zeros((n_envs, FRAMES, width), np.float32)  # of the running episodes
        self.centres, self.spreads = np.zeros(teacher.skills), np.ones(teacher.skills)  # of the rewards
        self.trajectories = self.steps = self.next_round = 0

    def rewards(self, states: np.ndarray, skills: np.ndarray) -> np.ndarray:
        """In standard deviations below the skill's best, like a distance. Zero until the first round."""
        if not self.encoder.is_trained:
            return np.zeros(len(skills))
        rewards = self.mixture.rewards(self.encoder.embed(states), self._teacher.reward_lambda)
        return (rewards[np.arange(len(skills)), skills] - self.centres[skills]) / self.spreads[skills]

    def watch(self, states: np.ndarray, times: np.ndarray) -> None:
        """Note each row's state, which follows `times` earlier ones in its episode."""
        slots = np.where(times < FRAMES, times, self.rng.random(len(times)) * (times + 1)).astype(np.int64)
        rows, new = (slots < FRAMES).nonzero()[0], (times == 0).nonzero()[0]
        self.frames[rows, slots[rows]] = states[rows]
        self.frames[new] = states[new, None]  # in case the episode is shorter than FRAMES
        self.steps += len(times)

    def keep(self, rows: np.ndarray) -> None:
        """Offer the reservoir the episodes that `rows` have ended."""
        numbers, size = self.trajectories + np.arange(len(rows)), len(self.reservoir)
        slots = np.where(numbers < size, numbers, self.rng.integers(numbers + 1))
        self.reservoir[slots[slots < size]] = self.frames[rows[slots < size]]
        self.trajectories += len(rows)

    def refit_if_due(self) -> None:
        if self.steps >= self.next_round and self.trajectories >= 4 * self._teacher.skills:
            self.next_round = (self.steps // self._teacher.round_steps + 1) * self._teacher.round_steps
            self.refit()

    def refit(self) -> None:
        """The E-step: cluster the embedded trajectories, teach the encoder those clusters, and again."""
        teacher, trajectories = self._teacher, self.reservoir[: self.trajectories]
        states = trajectories.reshape(-1, trajectories.shape[2])
        self.encoder.calibrate(states)
        embedded = self.encoder.embed(states).reshape(len(trajectories), FRAMES, -1)
        labels = _first_labels(embedded.mean(axis=1), teacher.skills, self.rng)
        for _ in range(_ALTERNATIONS):
            labels = self.mixture.fit(embedded, labels)
            accuracy = self.encoder.fit(states, labels.repeat(FRAMES), _UPDATES, self.rng)
            embedded = self.encoder.embed(states).reshape(embedded.shape)
        self.mixture.fit(embedded, labels)
        rewards = self.mixture.rewards(embedded.reshape(len(states), -1), teacher.reward_lambda)
        self.centres, self.spreads = rewards.max(axis=0), rewards.std(axis=0) + 1e-6
        teacher.weights = weights = self.mixture.weights.copy()
        teacher.findings = {
            "rounds": teacher.findings.get("rounds", 0) + 1,
            "accuracy": accuracy,
            "effective_skills": float(np.exp(-weights @ np.log(weights))),
        }


def _first_labels(points: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """The nearest of centres that are drawn far apart, as k-means++ draws them."""
    distances = np.full((len(points), clusters), np.inf)
    odds = np.ones(len(points))
    for cluster in range(clusters):
        centre = points[rng.choice(len(points), p=odds / odds.sum())]
        distances[:, cluster] = np.square(points - centre).sum(axis=1)
        odds = distances.min(axis=1) + 1e-12
    return distances.argmin(axis=1)


class CarmlTrials(SkillEpisodes):
    """A trial of several episodes on one task, which the learner takes for one episode.

    After the observation come the last action, the last reward as a z-score among the trial's so far, the
    sign of its change within the episode, and a flag for an episode's first step. The skill is not shown.
    """

    state_fields = ("times", "episodes", "moments", "last_rewards", "episode_scores", "episode_returns")

    teacher: Carml
    model: SkillClusters

    def __init__(self, world: World, teacher: Carml, trains: bool) -> None:
        super().__init__(world, teacher, flat_width(world.action_space) + 3)
        n = self.n_envs
        if trains:
            self.model = SkillClusters(teacher, self.width, n)
        self.times, self.episodes = np.zeros(n, np.int64), np.zeros(n, np.int64)
        self.moments = np.zeros((3, n))  # of the trial's rewards: count, mean, summed squared deviations
        self.last_rewards = np.zeros(n)
        self.episode_scores, self.episode_returns = np.zeros((2, n, teacher.episodes))

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        super().reset(rows, tasks)
        self.episodes[rows] = self.moments[:, rows] = 0

    def _start_episodes(self, rows: np.ndarray) -> None:
        super()._start_episodes(rows)
        self.times[rows], self.observations[rows, -1] = 0, 1

    def step(self, actions: np.ndarray) -> StepResult:
        rewards, terminated, truncated = self.world.step(actions)
        self.observations[:, : self.width] = states = self.world.states()
        shown, discovers = rewards, self.model is not None and not self.is_real.all()
        if discovers:
            shown = np.where(self.is_real, rewards, self.model.rewards(states, self.skills))
            paid = _REWARD_SCALE * np.clip(shown, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
            rewards = np.where(self.is_real, rewards, paid).astype(np.float32)
            self.model.watch(states, self.times)
        self._show(actions, shown.astype(np.float32))
        self.times += 1
        is_over = np.zeros(self.n_envs, bool)
        if len(rows := (terminated | truncated).nonzero()[0]):
            numbers = self.episodes[rows]
            self.episode_scores[rows, numbers] = self.world.scores[rows]
            self.episode_returns[rows, numbers] = self.world.returns[rows]
            self.episodes[rows] += 1
            is_over = self.episodes == self.teacher.episodes
            self._start_episodes(rows[~is_over[rows]])
            if discovers:
                self.model.keep(rows)
                if is_over.any():  # before the teacher is asked for the next skills
                    self.model.refit_if_due()
        # A trial's end is a time-out, since the learner is not told how many episodes remain.
        return rewards, np.zeros(self.n_envs, bool), is_over

    def _show(self, actions: np.ndarray, rewards: np.ndarray) -> None:
        count, mean, squares = self.moments
        count += 1
        offsets = rewards - mean
        mean += offsets / count
        squares += offsets * (rewards - mean)
        self.observations[:, self.width : -3] = flattened(self.action_space, actions)
        self.observations[:, -3] = (rewards - mean) / (np.sqrt(squares / count) + 1e-12)
        self.observations[:, -2] = np.sign(rewards - self.last_rewards) * (self.times > 0)
        self.observations[:, -1] = 0
        self.last_rewards[:] = rewards

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        episodes = {
            "episode_scores": self.episode_scores[rows],
            "episode_returns": self.episode_returns[rows],
        }
        return super().info(rows) | episodes
