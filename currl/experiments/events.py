"""TensorBoard summaries that torch's writer lacks, or offers only at the cost of importing torch."""

import re
import time
from typing import IO, Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from currl.experiments.config import RunConfig


class EventStream(RecordWriter):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add_event(self, event: Event) -> None:
        self.write(event.SerializeToString())


def hyperparameters(config: RunConfig) -> Summary:
    """A run's row of the hyperparameter table."""
    return hparams_pb(settings_row(config))


def settings_row(config: RunConfig) -> dict[str, Any]:
    values: dict[str, Any] = {name: getattr(config, name) for name in ("teacher", "seed", "learner", "steps")}
    groups = {"teacher": config.teacher_options[str(config.teacher)], "learner": config.learner_options}
    values |= {
        f"{group}.{name}": value for group, options in groups.items() for name, value in options.items()
    }
    return {name: value if isinstance(value, int | float) else str(value) for name, value in values.items()}


def markdown_text(text: str) -> str:
    return re.sub(r"[^\w .,:;%=/()-]|_", lambda match: f"&#{ord(match[0])};", text)
