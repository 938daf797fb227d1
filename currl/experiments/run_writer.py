"""torch's `SummaryWriter` without its background thread, in which a full disk would be an unhandled error."""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import FileWriter, SummaryWriter

from currl.experiments.events import EventStream
from currl.wrappers.checkpoint import event_files


class RunWriter(SummaryWriter):
    def __init__(self, folder: Path) -> None:
        # TensorBoard reads the files of a resumed run in the order of their names.
        name = f"events.out.tfevents.{int(time.time())}.{len(list(event_files(folder))):06d}"
        self._files = _Files(EventStream((folder / name).open("xb")))
        super().__init__(str(folder))

    def _get_file_writer(self) -> FileWriter:
        self.all_writers: Any = {self.log_dir: self._files}  # which `flush` and `close` go through
        return self._files

    def add_summary(self, summary: Summary, step: int) -> None:
        self._files.add_summary(summary, step)


class _Files(FileWriter):
    def __init__(self, stream: EventStream) -> None:
        self.event_writer = stream
