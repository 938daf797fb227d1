"""Reading an SB3 policy as the tables of `kernels.rows`.

The policy's forward pass is followed with *places* for tensors: integer arrays of the same shape as one
sample's tensor, which say where in the sample's row each number lies.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor
from torch import nn

from currl.agents import inspection
from currl.agents.kernels import row_tiles, rows
from currl.agents.kernels.vectors import IDENTITY
from currl.agents.kernels.wide import Shape
from currl.agents.lstm import LstmPolicy
from currl.agents.networks import SharedMlp

MAX_PARAMETERS = 16_000_000  # each piece of a minibatch keeps a gradient of its own
_LINE = 16  # floats in a cache line
_LONG_ROW = 16_384


@dataclass
class WidePlan:
    parameters: list[nn.Parameter]  # in the order of the flat storage
    shape: Shape
    layers: np.ndarray
    tables: np.ndarray
    stride: int
    packed_size: int
    products: int  # multiplications in one sample's forward pass
    number_keys: list[str | None]  # the observation's parts that are not uint8 images; None is the whole
    pixel_keys: list[str | None]


class _UnfitError(Exception):
    """The kernels would not compute what torch does."""


def plan_wide(policy: ActorCriticPolicy) -> WidePlan | None:
    """The policy's plan, or None if the kernels would not compute exactly what torch does."""
    try:
        return _Planner().plan(policy) if inspection.is_standard(policy, MAX_PARAMETERS) else None
    except _UnfitError:
        return None


@dataclass
class _Layer:
    modules: list  # stacked; none for a copy
    corners: np.ndarray  # where each patch starts
    taps: np.ndarray  # (channels, height, width), from a corner
    target: int
    activation: int = IDENTITY


class _Planner:
    def __init__(self) -> None:
        self._layers: list[_Layer] = []
        self._used = 0  # of a row
        self._zero = 0  # the place of a constant 0, for padding
        self._unactivated: np.ndarray | None = None  # the latest layer's outputs
        self._tables: list[np.ndarray] = []

    def plan(self, policy: Any) -> WidePlan:
        parts = inspection.parts_of(policy.observation_space)
        convolves = any(isinstance(module, nn.Conv2d) for module in policy.modules())
        codes = {key: np.array(inspection.categories(part)) for key, part in parts.items()}
        inputs, fields = {}, {}
        for key, part in parts.items():
            sizes, axes = np.maximum(codes[key], 1), part.shape or ()
            is_picture = convolves and len(axes) == 3 and not codes[key].any()
            inputs[key] = self._picture(*axes) if is_picture else self._take(int(sizes.sum()))
            fields[key] = inputs[key].ravel()[sizes.cumsum() - sizes]
        self._zero = self._used
        input_end = self._used = self._used + convolves

        seen = inputs.get(None, inputs)
        actor = critic = self._through(policy.pi_features_extractor, seen)
        if not policy.share_features_extractor:
            critic = self._through(policy.vf_features_extractor, seen)
        self._unactivated = None
        heads = cell = units = 0
        if isinstance(policy, LstmPolicy):
            _require(actor is critic)
            units, cell = policy.lstm_hidden_size, self._cell(policy.gates, actor, policy.lstm_hidden_size)
            actor = critic = cell + row_tiles.OUTPUT * units + np.arange(units)
            heads = len(self._layers)
        actor = self._through(policy.mlp_extractor.policy_net, actor)
        self._unactivated = None
        critic = self._through(policy.mlp_extractor.value_net, critic)
        outputs = self._heads(policy, actor, critic)

        stride = (self._used // _LINE + 2 | 1) * _LINE  # an odd number of lines spreads over the cache's sets
        chunk = 32 if stride > _LONG_ROW else 64
        layers, parameters, packed_size = self._tabulate(stride, chunk, input_end)
        parameters, layout = inspection.with_deviation(policy, parameters)
        _require(inspection.are_all_of(parameters, policy))
        pixel_keys = [key for key, part in parts.items() if is_image_space(part)]
        number_keys = [key for key in parts if key not in pixel_keys]
        pulled = [each.corners.min() for each in self._layers if _has_source_slopes(each, input_end)]
        shape = Shape(
            layout,
            categories=_joined(codes, number_keys, np.int64),
            number_places=_joined(fields, number_keys, np.uint32),
            pixel_places=_joined(fields, pixel_keys, np.uint32),
            pixel_scale=1 / 255 if policy.normalize_images else 1.0,
            outputs=outputs,
            first_slope=int(min([input_end, *pulled])),
            chunk=chunk,
            heads=heads,
            cell=cell,
            units=units,
        )
        products = int(layers[:, [rows.OUTPUTS, rows.RUNS, rows.RUN, rows.PIXELS]].prod(axis=1).sum())
        tables = np.concatenate(self._tables)
        return WidePlan(
            parameters, shape, layers, tables, stride, packed_size, products, number_keys, pixel_keys
        )

    def _through(self, module: Any, places: Any) -> np.ndarray:
        """The places of `module(places)`."""
        kind = type(module)
        if kind is nn.Sequential:
            for member in module:
                places = self._through(member, places)
            return places
        if kind is CombinedExtractor:
            return np.concatenate(
                [self._through(each, places[key]) for key, each in module.extractors.items()]
            )
        if kind is SharedMlp:
            parts = places.values() if isinstance(places, dict) else [places]
            return self._through(module.layers, np.concatenate([part.ravel() for part in parts]))
        _require(not isinstance(places, dict))
        if kind is nn.Flatten:
            _require((module.start_dim, module.end_dim) == (1, -1))
            return places.ravel()
        if kind is nn.Conv2d:
            return self._convolve(module, places)
        if kind is nn.Linear:
            source = self._adjacent(places)
            return self._connect([module], source, self._take(module.out_features, aligned=True))
        if kind in inspection.ACTIVATIONS:
            # It is fused with the layer before, whose bare outputs nothing else may read.
            _require(places is self._unactivated)
            self._layers[-1].activation, self._unactivated = inspection.ACTIVATIONS[kind], None
            return places
        _require(inspection.only_calls_members(module))
        for member in _members_called(module):
            places = self._through(member, places)
        return places

    def _take(self, size: int, aligned: bool = False) -> np.ndarray:
        self._used += size + (-self._used % _LINE if aligned else 0)
        return np.arange(self._used - size, self._used)

    def _picture(self, channels: int, height: int, width: int) -> np.ndarray:
        return (
            self._take(channels * height * width, aligned=True).reshape(height, width, -1).transpose(2, 0, 1)
        )

    def _adjacent(self, places: np.ndarray) -> np.ndarray:
        """The same numbers, in order and side by side."""
        _require(places.ndim == 1)
        return places if (np.diff(places) == 1).all() else self._copy(places)

    def _copy(self, places: np.ndarray) -> np.ndarray:
        copies = self._take(len(places), aligned=True)
        self._layers.append(_Layer([], np.zeros(1, np.int64), places[:, None, None], int(copies[0])))
        return copies

    def _connect(self, linears: list, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        _require(all(each.weight.shape == (len(each.bias), len(source)) for each in linears))
        _require(sum(len(each.bias) for each in linears) == len(target))
        self._layers.append(
            _Layer(linears, source[:1], np.arange(len(source))[:, None, None], int(target[0]))
        )
        self._unactivated = target
        return target

    def _convolve(self, layer: nn.Conv2d, places: np.ndarray) -> np.ndarray:
        maps, channels, height, width = layer.weight.shape
        _require(
            places.ndim == 3 and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
        )
        left, right, top, bottom = layer._reversed_padding_repeated_twice
        if left or right or top or bottom:
            padded = np.pad(places, ((0, 0), (top, bottom), (left, right)), constant_values=self._zero)
            by_pixel = padded.transpose(1, 2, 0)
            places = self._copy(by_pixel.ravel()).reshape(by_pixel.shape).transpose(2, 0, 1)
        _require(len(places) == channels and height <= places.shape[1] and width <= places.shape[2])
        down, across = layer.stride
        corners = places[0, : places.shape[1] - height + 1 : down, : places.shape[2] - width + 1 : across]
        target, taps = self._picture(maps, *corners.shape), places[:, :height, :width] - places[0, 0, 0]
        self._layers.append(_Layer([layer], corners.ravel(), taps, int(target[0, 0, 0])))
        self._unactivated = target
        return target

    def _cell(self, gates: nn.Linear, features: np.ndarray, units: int) -> int:
        """Returns its place, which is straight after the features, so that the gates read both as one."""
        features = self._adjacent(features)
        features = features if features[-1] + 1 == self._used else self._copy(features)
        blocks = self._take(row_tiles.CELL_BLOCKS * units).reshape(-1, units)
        source = np.concatenate([features, blocks[row_tiles.LAST_OUTPUT]])
        self._connect([gates], source, blocks[row_tiles.ADMIT : row_tiles.SHOW + 1].ravel())
        return int(blocks[0, 0])

    def _heads(self, policy: Any, actor: np.ndarray, critic: np.ndarray) -> int:
        """Returns the place of the first output."""
        first, value = inspection.output_rows(policy)
        outputs = self._take(value + 1 - first, aligned=True)
        if actor is critic:
            self._connect([policy.action_net, policy.value_net], self._adjacent(actor), outputs)
        else:
            self._connect([policy.action_net], self._adjacent(actor), outputs[:-1])
            self._connect([policy.value_net], self._adjacent(critic), outputs[-1:])
        return int(outputs[0])

    def _tabulate(self, stride: int, chunk: int, input_end: int) -> tuple[np.ndarray, list, int]:
        """The table of layers, their parameters in order, and the floats that their packed weights take."""
        table, packed = np.zeros((len(self._layers), rows.COLUMNS), np.int64), 0
        parameters: list[nn.Parameter] = []
        starts = np.arange(chunk)[:, None] * stride
        for entry, layer in zip(table, self._layers, strict=True):
            depth, pixels = layer.taps.size, len(layer.corners)
            outputs = sum(len(each.bias) for each in layer.modules) or depth
            stored = np.arange(depth).reshape(layer.taps.shape).transpose(1, 2, 0).ravel()
            entry[[rows.OUTPUTS, rows.PIXELS, rows.ACTIVATION]] = outputs, pixels, layer.activation
            entry[rows.HAS_SOURCE_SLOPES], entry[rows.REORDERED] = (
                _has_source_slopes(layer, input_end),
                rows.AS_STORED,
            )
            entry[rows.TAPS] = self._keep(layer.taps.ravel()[stored])
            entry[rows.CELLS] = self._keep(starts + layer.target + np.arange(pixels) * outputs)
            if not layer.modules:
                continue
            entry[[rows.RUNS, rows.RUN]] = layer.taps.shape[1], depth // layer.taps.shape[1]
            entry[rows.PATCHES], entry[rows.STORED_TAPS] = (
                self._keep(starts + layer.corners),
                self._keep(stored),
            )
            entry[rows.PANEL_ROWS] = self._keep(np.arange(depth) * row_tiles.PANEL)
            entry[rows.COUNT] = self._keep(np.arange(outputs))
            entry[rows.WEIGHT_ROWS] = self._keep(np.arange(outputs) * depth)
            entry[rows.WEIGHTS] = sum(each.numel() for each in parameters)
            entry[rows.BIASES], entry[rows.PANELS] = entry[rows.WEIGHTS] + outputs * depth, packed
            parameters += [each.weight for each in layer.modules] + [each.bias for each in layer.modules]
            size = math.ceil(outputs / row_tiles.PANEL) * row_tiles.PANEL * depth
            packed += size
            if (np.diff(stored) != 1).any():
                entry[rows.REORDERED] = packed
                packed += size
        return table, parameters, packed + _LINE

    def _keep(self, offsets: np.ndarray) -> int:
        self._tables.append(offsets.ravel().astype(np.int64))
        return sum(map(len, self._tables[:-1]))


def _members_called(module: nn.Module) -> list[nn.Module]:
    """In order. Each must be given the last one's result, and the module must return the final one."""
    called: list[nn.Module] = []
    latest = object()

    def call(member: nn.Module, given: Any) -> Any:
        nonlocal latest
        _require(given is latest)
        called.append(member)
        latest = object()
        return latest

    stand_in = SimpleNamespace(**{name: partial(call, each) for name, each in module.named_children()})
    try:
        result = type(module).forward(stand_in, latest)
    except (TypeError, AttributeError, NameError):  # it does more with its tensors than pass them on
        raise _UnfitError from None
    _require(result is latest)
    return called


def _has_source_slopes(layer: _Layer, input_end: int) -> bool:
    return bool(layer.corners.max() + layer.taps.max() >= input_end)


def _joined(arrays: dict, keys: list, dtype: type) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *(arrays[key] for key in keys)]).astype(dtype)


def _require(condition: Any) -> None:
    if not condition:
        raise _UnfitError
