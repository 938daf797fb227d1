"""TensorBoard summaries that torch's writer lacks, or offers only at the cost of importing torch."""

import re
import time
from collections.abc import Iterator
from typing import IO, Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from currl.experiments.comparison import Comparison
from currl.experiments.config import RunConfig
from currl.experiments.verdict import table_rows
from currl.storage import replacing


class EventStream(RecordWriter):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add_event(self, event: Event) -> None:
        self.write(event.SerializeToString())


def hyperparameters(config: RunConfig) -> Summary:
    """A run's row of the hyperparameter table."""
    values: dict[str, Any] = {name: getattr(config, name) for name in ("teacher", "learner", "seed", "steps")}
    groups = {"teacher": config.teacher_options[str(config.teacher)], "learner": config.learner_options}
    values |= {
        f"{group}.{name}": value for group, options in groups.items() for name, value in options.items()
    }
    return hparams_pb(
        {key: each if isinstance(each, int | float) else str(each) for key, each in values.items()}
    )


def film(tag: str, gif: bytes, height: int, width: int) -> Summary:
    """torch's `add_video` needs moviepy, and TensorBoard shows a GIF as it is."""
    image = Summary.Image(height=height, width=width, encoded_image_string=gif)
    return Summary(value=[Summary.Value(tag=tag, image=image)])


def write_comparison(comparison: Comparison, summary: dict[str, Any]) -> None:
    """Each arm's curve over its seeds, a layout that sets them side by side, and the verdict."""
    with replacing(comparison.folder / "events.out.tfevents.0.comparison") as file:
        stream = EventStream(file)
        for step, each in _comparison_summaries(comparison, summary):
            stream.add_event(Event(wall_time=time.time(), step=step, summary=each))


def _comparison_summaries(comparison: Comparison, summary: dict[str, Any]) -> Iterator[tuple[int, Summary]]:
    headings, *rows = ([markdown_text(cell) for cell in row] for row in table_rows(summary))
    table = "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
    yield 0, text_pb("verdict", f"{markdown_text(summary['verdict'])}\n\n{table}")

    bands = []
    for arm in comparison.arms:
        if (band := comparison.bands[arm.name]) is not None:
            tags = [f"teachers_{part}/{arm.folder}" for part in ("mean", "low", "high")]
            for step, *values in band.T.tolist():
                points = [
                    Summary.Value(tag=tag, simple_value=value)
                    for tag, value in zip(tags, values, strict=True)
                ]
                yield int(step), Summary(value=points)
            series = layout_pb2.MarginChartContent.Series(value=tags[0], lower=tags[1], upper=tags[2])
            bands.append(
                layout_pb2.Chart(title=arm.name, margin=layout_pb2.MarginChartContent(series=[series]))
            )
    together = [
        layout_pb2.Chart(title=title, multiline=layout_pb2.MultilineChartContent(tag=[pattern]))
        for title, pattern in (
            ("Score on the target, mean over seeds", "^teachers_mean/"),
            ("Score on the target, each run", "^target/score$"),
            ("Steps a second", "^time/steps_per_second$"),
        )
    ]
    categories = {"Teachers side by side": together, "Each teacher with its 95% band": bands}
    layout = layout_pb2.Layout(
        category=[layout_pb2.Category(title=key, chart=each) for key, each in categories.items()]
    )
    plugin = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=metadata.PLUGIN_NAME))
    tensor = make_tensor_proto(layout.SerializeToString())
    yield 0, Summary(value=[Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, tensor=tensor, metadata=plugin)])


def markdown_text(text: str) -> str:
    return re.sub(r"[^\w .,:;%=/()-]|_", lambda match: f"&#{ord(match[0])};", text)
