"""`TeacherCallback`: the link between an SB3 learner and its environment's teacher."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from torch.utils.tensorboard import SummaryWriter

from currl.errors import CurrlError, check_integer
from currl.state import Stateful
from currl.tasks import Tasks
from currl.wrappers.apply import layers
from currl.wrappers.feed import TaskFeed
from currl.wrappers.pictures import PictureTimer
from currl.wrappers.side_player import SidePlayer
from currl.wrappers.single import TeacherEnv
from currl.wrappers.teacher_log import TeacherLog


class TeacherLink(BaseCallback):
    """Supplies the learner's signals, plays untrained tasks on the side, and lets `log` hear all feedback."""

    watches_steps = False

    def __init__(self, log: TeacherLog | None, players: dict[int, BaseAlgorithm] | None = None) -> None:
        super().__init__()
        self.log: Any = log
        self.players = players or {}

    def _on_training_start(self) -> None:
        wrapper = find_teacher_wrapper(self.training_env)
        if wrapper is None:
            raise CurrlError(
                "TeacherCallback found no teacher. Make the environment with currl.make_vec_env."
            )
        self.feed: TaskFeed = wrapper.feed
        check_learner_signals(self.feed, self.model)
        self._side_player = SidePlayer(self.feed, wrapper.recipe, self.model, self.players)
        self.feed.listener = self._hear

    def _hear(self, tasks: Tasks, scores: Any) -> None:
        self.log.hear(tasks, scores)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if self.feed.held.names:
            buffer: Any = self.model.rollout_buffer  # type: ignore[attr-defined]
            if released := self.feed.held.release(buffer.advantages, buffer.values):
                table, scores, signals = released
                self.feed.tell(Tasks(self.feed.space, table), scores, signals)

    def _on_training_end(self) -> None:
        self._side_player.close()
        self.feed.listener = self.feed.side_player = None


class TeacherCallback(TeacherLink, Stateful):
    """Logs the teacher to TensorBoard, supplies the learner's signals, and plays untrained tasks on the side.

    `log_every_steps` defaults to a hundredth of the run. `players` are other models, by the number that
    tasks name them by.
    """

    state_fields = ("log", "_logged_at")

    def __init__(
        self, log_every_steps: int | None = None, players: dict[int, BaseAlgorithm] | None = None
    ) -> None:
        super().__init__(None, players)
        if log_every_steps is not None:
            check_integer("log_every_steps", log_every_steps, 1)
        self.log_every_steps = log_every_steps
        self._logged_at = 0
        self._pictures = PictureTimer()

    def _on_training_start(self) -> None:
        super()._on_training_start()
        steps = self.model.num_timesteps
        if self.log is None or self.log.teacher is not self.feed.teacher or steps < self._logged_at:
            self.log = TeacherLog(self.feed.teacher)
        self._period = self.log_every_steps or max(self.model._total_timesteps // 100, 1)
        self._logged_at = steps

    def _on_rollout_end(self) -> None:
        super()._on_rollout_end()
        if self.model.num_timesteps // self._period > self._logged_at // self._period:
            self._write(draw=self._pictures.is_due())

    def _on_training_end(self) -> None:
        self._write(draw=True)
        super()._on_training_end()

    def _write(self, draw: bool) -> None:
        writer = tensorboard_writer(self.logger)
        if self.model.num_timesteps > self._logged_at:
            self._logged_at = self.model.num_timesteps
            for tag, value in self.log.write(writer, self._logged_at).items():
                self.logger.record(tag, value, exclude="tensorboard")
        if writer is not None and draw:
            for name, pixels in self.log.pictures().items():
                writer.add_image(f"pictures/{name}", pixels, self._logged_at, dataformats="HWC")
            writer.flush()


def check_learner_signals(feed: TaskFeed, model: BaseAlgorithm) -> None:
    if feed.held.names and not isinstance(model, OnPolicyAlgorithm):
        raise CurrlError(
            f"This teacher needs {feed.held.names}, which {type(model).__name__} does not compute. "
            "Use an on-policy learner, such as PPO or A2C."
        )


def tensorboard_writer(logger: Logger) -> SummaryWriter | None:
    return next(
        (each.writer for each in logger.output_formats if isinstance(each, TensorBoardOutputFormat)), None
    )


def find_teacher_wrapper(venv: VecEnv) -> Any:
    """The wrapper beneath `venv` that holds the feed, whichever kind it is, or None."""
    inner: Any = venv.unwrapped
    if isinstance(inner, DummyVecEnv):
        found = [each for env in inner.envs for each in layers(env) if isinstance(each, TeacherEnv)]
        if len(found) > 1:
            raise CurrlError("For several environments, use currl.make_vec_env in place of many TeacherEnvs.")
        return found[0] if found else None
    inner = vars(inner).get("vector_env", inner)  # currl's PPO keeps a Gymnasium vector environment there
    while "recipe" not in vars(inner) and "env" in vars(inner):  # down through Gymnasium's vector wrappers
        inner = inner.env
    return inner if "recipe" in vars(inner) else None
