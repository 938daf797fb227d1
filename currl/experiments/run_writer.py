"""torch's `SummaryWriter` without its background thread, in which a full disk would be an unhandled error."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import FileWriter, SummaryWriter

from currl.experiments.events import EventStream
from currl.experiments.folder import PICTURES, file_name
from currl.wrappers.checkpoint import event_files

_FILM_FRAME_MILLISECONDS = 80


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

    def add_picture(self, name: str, pixels: np.ndarray, step: int) -> None:
        """One of `Training.pictures`, in TensorBoard and as a file."""
        path = Path(self.log_dir, PICTURES, file_name(name) + (".png" if pixels.ndim == 3 else ".gif"))
        path.parent.mkdir(exist_ok=True)
        first, *others = map(Image.fromarray, pixels.reshape(-1, *pixels.shape[-3:]))
        film = {"save_all": True, "append_images": others, "duration": _FILM_FRAME_MILLISECONDS, "loop": 0}
        first.save(path, None, **film if pixels.ndim == 4 else {})
        # TensorBoard shows either file as it is, where torch's `add_video` would need moviepy.
        image = Summary.Image(height=first.height, width=first.width, encoded_image_string=path.read_bytes())
        self.add_summary(Summary(value=[Summary.Value(tag=f"pictures/{name}", image=image)]), step)


class _Files(FileWriter):
    def __init__(self, stream: EventStream) -> None:
        self.event_writer = stream
