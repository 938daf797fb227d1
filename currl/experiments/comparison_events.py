"""A comparison in TensorBoard."""

import time
from collections import ChainMap
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import HParam, Metric, hparams_config_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.util.tensor_util import make_tensor_proto

from currl.experiments.comparison import Comparison
from currl.experiments.events import EventStream, markdown_text, settings_row
from currl.experiments.verdict import table_rows
from currl.storage import replacing

_BAND_TAGS = ("over_seeds/mean_score", "over_seeds/low", "over_seeds/high")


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
    settings = [settings_row(arm.config) for arm in comparison.arms]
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
