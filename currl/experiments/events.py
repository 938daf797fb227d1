"""TensorBoard summaries that torch's writer lacks, or offers only at the cost of importing torch."""

import re
import time
from collections import ChainMap
from pathlib import Path
from typing import IO, Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import HParam, Metric, hparams_config_pb, hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from currl.experiments.comparison import Comparison
from currl.experiments.config import RunConfig
from currl.experiments.verdict import table_rows
from currl.storage import replacing

_BAND_TAGS = ("over_seeds/mean_score", "over_seeds/low", "over_seeds/high")


class EventStream(RecordWriter):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add_event(self, event: Event) -> None:
        self.write(event.SerializeToString())


def hyperparameters(config: RunConfig) -> Summary:
    """A run's row of the hyperparameter table."""
    return hparams_pb(_settings(config))


def _settings(config: RunConfig) -> dict[str, Any]:
    values: dict[str, Any] = {name: getattr(config, name) for name in ("teacher", "seed", "learner", "steps")}
    groups = {"teacher": config.teacher_options[str(config.teacher)], "learner": config.learner_options}
    values |= {
        f"{group}.{name}": value for group, options in groups.items() for name, value in options.items()
    }
    return {name: value if isinstance(value, int | float) else str(value) for name, value in values.items()}


def film(tag: str, gif: bytes, height: int, width: int) -> Summary:
    """torch's `add_video` needs moviepy, and TensorBoard shows a GIF as it is."""
    image = Summary.Image(height=height, width=width, encoded_image_string=gif)
    return Summary(value=[Summary.Value(tag=tag, image=image)])


def write_comparison(comparison: Comparison, summary: dict[str, Any]) -> None:
    """Each arm's curve over its seeds, a layout that sets them side by side, and the verdict."""
    _write(comparison.folder, [(0, _verdict(summary)), (0, _layout()), (0, _table_columns(comparison))])
    for arm in comparison.arms:  # in its own folder, since TensorBoard gives each folder a colour
        if (band := comparison.bands[arm.name]) is not None:
            _write(
                comparison.folder / arm.folder, [(int(step), _band_point(values)) for step, *values in band.T]
            )


def _write(folder: Path, summaries: list[tuple[int, Summary]]) -> None:
    with replacing(folder / "events.out.tfevents.0.comparison") as file:
        stream = EventStream(file)
        for step, summary in summaries:
            stream.add_event(Event(wall_time=time.time(), step=step, summary=summary))


def _band_point(values: list[float]) -> Summary:
    return Summary(
        value=[
            Summary.Value(tag=tag, simple_value=value) for tag, value in zip(_BAND_TAGS, values, strict=True)
        ]
    )


def _verdict(summary: dict[str, Any]) -> Summary:
    headings, *rows = ([markdown_text(cell) for cell in row] for row in table_rows(summary))
    table = "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
    return text_pb("verdict", f"{markdown_text(summary['verdict'])}\n\n{table}")


def _table_columns(comparison: Comparison) -> Summary:
    """The settings in which arms differ, and the scores that matter."""
    settings = [_settings(arm.config) for arm in comparison.arms]
    differing = [
        name for name in ChainMap(*settings) if len({each[name] for each in settings if name in each}) > 1
    ]
    columns = [HParam(name) for name in dict.fromkeys(["teacher", "seed", *differing])]
    return hparams_config_pb(columns, [Metric("target/score"), Metric("time/seconds")])


def _layout() -> Summary:
    mean, low, high = _BAND_TAGS
    band = layout_pb2.MarginChartContent(series=[{"value": mean, "lower": low, "upper": high}])
    charts = [
        layout_pb2.Chart(title="Score on the target: mean over seeds, and its 95% band", margin=band),
        layout_pb2.Chart(title="Score on the target: each run", multiline={"tag": ["^target/score$"]}),
        layout_pb2.Chart(title="Steps a second", multiline={"tag": ["^time/steps_per_second$"]}),
    ]
    layout = layout_pb2.Layout(category=[layout_pb2.Category(title="Teachers side by side", chart=charts)])
    plugin = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=metadata.PLUGIN_NAME))
    tensor = make_tensor_proto(layout.SerializeToString())
    return Summary(value=[Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, tensor=tensor, metadata=plugin)])


def markdown_text(text: str) -> str:
    return re.sub(r"[^\w .,:;%=/()-]|_", lambda match: f"&#{ord(match[0])};", text)
