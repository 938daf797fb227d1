"""Acting, PPO's gradient and Adam for dense networks, compiled, one block of samples at a time.

`sheet` is (2, rows, STRIDE): the values of a block (see `tiles`), then the loss's slopes at those values.
Its rows are the fixed ones below, the actions, the network's outputs (logits or means, then the value),
the inputs and the hidden layers. `layers` has one row a layer, in the order of the forward pass.
"""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from currl.agents import tiles
from currl.agents.tiles import BLOCK, STRIDE, TILE_COLUMNS

# The sheet's fixed rows. ADVANTAGE onwards are also the columns of an update's `records`.
ONES, LOG_PROB, ENTROPY, PULL, TOTAL, LOG_TOTAL, ADVANTAGE, RETURN, OLD_VALUE, OLD_LOG_PROB, ACTION = range(
    11
)
# The columns of `layers`. SOURCE_ACTIVATION is NO_SLOPE where the source is the network's input.
WEIGHTS, BIASES, INPUTS, OUTPUTS, SOURCE, TARGET, ACTIVATION, SOURCE_ACTIVATION, ADDS = range(9)
NO_SLOPE = -1
# The entries of `layout`. LOG_STD is an offset in the parameters, or CATEGORICAL.
FIRST_OUTPUT, VALUE, LOG_STD = range(3)
CATEGORICAL = -1
# The entries of `settings`, and the columns of `statistics`.
CLIP, VALUE_CLIP, ENTROPY_WEIGHT, VALUE_WEIGHT, NORMALIZE, MAX_KL, MAX_NORM, RATE, BETA1, BETA2, EPS = range(
    11
)
POLICY_LOSS, VALUE_LOSS, ENTROPY_LOSS, KL, CLIP_FRACTION = range(5)
# How an epoch ends.
FINISHED, REACHED_MAX_KL, NOT_FINITE = range(3)

f32 = np.float32
_HALF_LOG_TAU = 0.5 * math.log(math.tau)
# Smaller numbers count as zero. Their products would be denormal, which many processors handle slowly.
_TINY = 1e-18

# Nothing here allocates, so reference counts are off. Sums may be reordered, but NaN stays NaN.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}
_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
_entry = njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)
_scalar = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", fastmath={"contract"})


@intrinsic
def _reinterpret(_: Any, value: Any) -> Any:
    """The bits of a float32 as an int32, or the reverse."""
    result = types.int32 if value == types.float32 else types.float32
    return result(value), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


@_scalar
def _exp(x: Any) -> Any:
    """Unlike the C library's, this vectorises. It is zero below −40 and level above 80."""
    bounded = f32(80) if x > f32(80) else x
    shifted = bounded * f32(1 / math.log(2)) + f32(3 << 22)  # the low bits now hold the nearest integer
    power = shifted - f32(3 << 22)
    r = bounded - power * f32(0.693359375) - power * f32(math.log(2) - 0.693359375)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    value = series * _reinterpret(np.int32((_reinterpret(shifted) + 127) << 23))
    return f32(0) if x < f32(-40) else value


@_scalar
def _log(x: Any) -> Any:
    """For x ≥ 1: x = 2ᵖ m with m near 1, and log m = 2 artanh((m − 1) / (m + 1))."""
    power = np.int32((_reinterpret(x) - 0x3F3504F3) >> 23)  # the bits of √½
    m = x * _reinterpret(np.int32((127 - power) << 23))
    s = (m - f32(1)) / (m + f32(1))
    q = s * s
    series = f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * (f32(2 / 7) + q * f32(2 / 9))))
    return f32(power) * f32(math.log(2)) + s * series


@_inner
def _gather(values: Any, row: int, table: Any, categories: Any, order: Any, start: int, n: int) -> None:
    """Copy `table[order[start:start + n]]` into columns; a field with categories becomes one-hot rows."""
    for field in range(table.shape[1]):
        if categories[field] == 0:
            for i in range(n):
                values[row, i] = table[order[np.uint64(start + i)], field]
            row += 1
            continue
        for category in range(categories[field]):
            for i in range(n):
                values[row + category, i] = 0
        for i in range(n):
            code = table[order[np.uint64(start + i)], field]
            if 0 <= code < categories[field]:
                values[row + int(code), i] = 1
            else:
                values[row, i] = np.nan
        row += categories[field]


@_inner
def _forward(parameters: Any, layers: Any, values: Any, n: int) -> None:
    width = (n + TILE_COLUMNS - 1) // TILE_COLUMNS
    for index in range(len(layers)):
        layer = layers[index]
        inputs, outputs = layer[INPUTS], layer[OUTPUTS]
        for row in range(0, outputs, 6):
            arguments = (
                (parameters, layer[WEIGHTS] + row * inputs),
                (parameters, layer[BIASES] + row),
                (values, layer[SOURCE] * STRIDE),
                (values, (layer[TARGET] + row) * STRIDE),
                inputs,
                outputs - row,
                width,
                layer[ACTIVATION],
            )
            if outputs - row > 4:
                tiles.forward_6(arguments)
            else:
                tiles.forward_4(arguments)


@_inner
def _backward(parameters: Any, gradient: Any, layers: Any, values: Any, slopes: Any, n: int) -> None:
    """Add the block's share to `gradient`, given the slopes at the outputs."""
    width = (n + TILE_COLUMNS - 1) // TILE_COLUMNS
    for index in range(len(layers) - 1, -1, -1):
        layer = layers[index]
        inputs, outputs = layer[INPUTS], layer[OUTPUTS]
        source, target = layer[SOURCE] * STRIDE, layer[TARGET] * STRIDE
        ones = (values, np.int64(ONES * STRIDE))
        tiles.outer_1((ones, (slopes, target), (gradient, layer[BIASES]), np.int64(1), outputs, width))
        for row in range(0, outputs, 3):
            left, into = (slopes, target + row * STRIDE), (gradient, layer[WEIGHTS] + row * inputs)
            products = (left, (values, source), into, outputs - row, inputs, width)
            if outputs - row > 1:
                tiles.outer_3(products)
            else:
                tiles.outer_1(products)
        if layer[SOURCE_ACTIVATION] == NO_SLOPE:
            continue
        for row in range(0, inputs, 6):
            arguments = (
                (parameters, layer[WEIGHTS] + row),
                (slopes, target),
                (values, source + row * STRIDE),
                (slopes, source + row * STRIDE),
                inputs,
                outputs,
                inputs - row,
                width,
                layer[SOURCE_ACTIVATION],
                layer[ADDS],
            )
            if inputs - row > 4:
                tiles.backward_6(arguments)
            else:
                tiles.backward_4(arguments)


@_inner
def _softmax(values: Any, slopes: Any, first: int, last: int, n: int) -> None:
    """Turn logits into log-probabilities, and put the probabilities into their slopes' place."""
    for i in range(n):
        values[LOG_TOTAL, i] = values[first, i]
        values[TOTAL, i] = 0
    for row in range(first + 1, last):
        for i in range(n):
            top, logit = values[LOG_TOTAL, i], values[row, i]
            values[LOG_TOTAL, i] = logit if logit > top else top
    for row in range(first, last):
        for i in range(n):
            logit = values[row, i] - values[LOG_TOTAL, i]
            weight = _exp(logit)
            values[row, i], slopes[row, i] = logit, weight
            values[TOTAL, i] += weight
    for i in range(n):
        values[LOG_TOTAL, i] = _log(values[TOTAL, i])
    for row in range(first, last):
        for i in range(n):
            values[row, i] -= values[LOG_TOTAL, i]
            slopes[row, i] /= values[TOTAL, i]


@_entry
def act(
    parameters: Any,
    layers: Any,
    layout: Any,
    sheet: Any,
    categories: Any,
    observations: Any,
    order: Any,
    noise: Any,
    results: Any,
) -> bool:
    """Fill `results` (2, n) with values and log-probabilities; false if one is not finite.

    `noise` (n, actions) is uniform for a categorical policy and normal otherwise. It becomes the actions.
    """
    values, slopes = sheet[0], sheet[1]
    first, last, log_std = layout[FIRST_OUTPUT], layout[VALUE], layout[LOG_STD]
    finite = True
    for start in range(0, len(observations), BLOCK):
        n = min(BLOCK, len(observations) - start)
        _gather(values, last + 1, observations, categories, order, start, n)
        _forward(parameters, layers, values, n)
        if log_std == CATEGORICAL:
            _softmax(values, slopes, first, last, n)
            for i in range(n):
                remaining, action = noise[start + i, 0], 0
                for row in range(first, last - 1):
                    remaining -= slopes[row, i]
                    action += remaining >= 0
                noise[start + i, 0] = action
                values[LOG_PROB, i] = values[first + action, i]
        else:
            for i in range(n):
                values[LOG_PROB, i] = 0
            for j in range(last - first):
                std, constant = math.exp(parameters[log_std + j]), parameters[log_std + j] + _HALF_LOG_TAU
                for i in range(n):
                    z = noise[start + i, j]
                    noise[start + i, j] = values[first + j, i] + std * z
                    values[LOG_PROB, i] -= 0.5 * z * z + constant
                    finite &= math.isfinite(noise[start + i, j])
        for i in range(n):
            results[0, start + i], results[1, start + i] = values[last, i], values[LOG_PROB, i]
            finite &= math.isfinite(values[last, i] + values[LOG_PROB, i])
    return finite


@_inner
def _surrogate(values: Any, n: int, mean: Any, scale: Any, share: Any, clip: Any, statistics: Any) -> None:
    """The clipped objective. PULL becomes the loss's slope at each action's log-probability."""
    loss = kl = clipped = entropy = f32(0)
    low, high = f32(1) - clip, f32(1) + clip
    for i in range(n):
        advantage = (values[ADVANTAGE, i] - mean) * scale
        log_ratio = values[LOG_PROB, i] - values[OLD_LOG_PROB, i]
        ratio = _exp(log_ratio)
        bounded = low if ratio < low else (high if ratio > high else ratio)
        free, held = advantage * ratio, advantage * bounded
        values[PULL, i] = f32(0) if held < free else -free * share
        loss -= held if held < free else free
        kl += ratio - f32(1) - log_ratio
        clipped += f32(1) if bounded != ratio else f32(0)
        entropy += values[ENTROPY, i]
    statistics[POLICY_LOSS] += loss * share
    statistics[KL] += kl * share
    statistics[CLIP_FRACTION] += clipped * share
    statistics[ENTROPY_LOSS] -= entropy * share


@_inner
def _value_slopes(values: Any, slopes: Any, row: int, n: int, clip: Any, weight: Any) -> Any:
    """Returns the sum of squared errors."""
    loss = f32(0)
    for i in range(n):
        value, old = values[row, i], values[OLD_VALUE, i]
        held = abs(value - old) > clip
        error = ((old + clip if value > old else old - clip) if held else value) - values[RETURN, i]
        slopes[row, i] = f32(0) if held else f32(2) * weight * error
        loss += error * error
    return loss


@_inner
def _categorical_log_probs(values: Any, slopes: Any, first: int, last: int, n: int) -> None:
    _softmax(values, slopes, first, last, n)
    for row in range(first, last):
        action = f32(row - first)
        for i in range(n):
            log_prob = values[row, i]
            values[LOG_PROB, i] += log_prob if values[ACTION, i] == action else f32(0)
            values[ENTROPY, i] -= slopes[row, i] * log_prob


@_inner
def _categorical_slopes(values: Any, slopes: Any, first: int, last: int, n: int, bonus: Any) -> None:
    for row in range(first, last):
        action = f32(row - first)
        for i in range(n):
            pull = values[PULL, i]
            slope = slopes[row, i] * (bonus * (values[row, i] + values[ENTROPY, i]) - pull)
            slopes[row, i] = slope + (pull if values[ACTION, i] == action else f32(0))


@_inner
def _gaussian_log_probs(values: Any, first: int, last: int, n: int, parameters: Any, log_std: int) -> None:
    """Also turns each mean into its action's z-score."""
    for j in range(last - first):
        precision, constant = math.exp(-parameters[log_std + j]), parameters[log_std + j] + f32(_HALF_LOG_TAU)
        for i in range(n):
            z = (values[ACTION + j, i] - values[first + j, i]) * precision
            values[first + j, i] = z
            values[LOG_PROB, i] -= f32(0.5) * z * z + constant
            values[ENTROPY, i] += f32(0.5) + constant


@_inner
def _gaussian_slopes(values: Any, slopes: Any, row: int, n: int, log_std: Any) -> Any:
    """For one action dimension. Returns the objective's slope at `log_std`."""
    precision, total = math.exp(-log_std), f32(0)
    for i in range(n):
        z, pull = values[row, i], values[PULL, i]
        slopes[row, i] = pull * z * precision
        total += pull * (z * z - f32(1))
    return total


@_inner
def _adam(parameters: Any, gradient: Any, mean: Any, square: Any, step: float, settings: Any) -> bool:
    """Clip the gradient and take a step, unless it is not finite."""
    total = f32(0)
    for i in range(len(gradient)):
        slope = f32(0) if abs(gradient[i]) < f32(_TINY) else gradient[i]
        total += slope * slope
    if not math.isfinite(total):
        return False
    scale = f32(min(1.0, settings[MAX_NORM] / (math.sqrt(total) + 1e-6)))
    beta1, beta2, eps = settings[BETA1], settings[BETA2], f32(settings[EPS])
    rate, correction = f32(settings[RATE] / (1 - beta1**step)), f32(1 / math.sqrt(1 - beta2**step))
    gain1, gain2 = f32(1 - beta1), f32(1 - beta2)
    for i in range(len(gradient)):
        slope = gradient[i] * scale
        slope = f32(0) if abs(slope) < f32(100 * _TINY) else slope
        m, v = mean[i] + gain1 * (slope - mean[i]), square[i] + gain2 * (slope * slope - square[i])
        gradient[i] = slope
        mean[i] = f32(0) if abs(m) < f32(_TINY) else m
        square[i] = f32(0) if v < f32(_TINY * _TINY) else v
        parameters[i] -= rate * m / (math.sqrt(v) * correction + eps)
    return True


@_inner
def _standardiser(records: Any, order: Any, begin: int, end: int) -> tuple[Any, Any]:
    """The mean of a minibatch's advantages, and one over their deviation."""
    origin = np.float64(records[order[begin], 0])
    total = squares = 0.0
    for i in range(begin, end):
        offset = records[order[np.uint64(i)], 0] - origin
        total += offset
        squares += offset * offset
    n = end - begin
    return f32(origin + total / n), f32(1 / (math.sqrt(abs(squares - total * total / n) / (n - 1)) + 1e-8))


@_entry
def train_epoch(
    storage: Any,
    steps: Any,
    layers: Any,
    layout: Any,
    sheet: Any,
    categories: Any,
    observations: Any,
    records: Any,
    plain: Any,
    order: Any,
    batch_size: int,
    settings: Any,
    statistics: Any,
) -> tuple[int, int]:
    """One pass over `order`. Returns how many rows of `statistics` it filled, and why it ended.

    `storage` is (4, size): parameters, gradient and Adam's two moments. `plain` is a zero a record field.
    """
    parameters, gradient, values, slopes = storage[0], storage[1], sheet[0], sheet[1]
    first, last, log_std = layout[FIRST_OUTPUT], layout[VALUE], layout[LOG_STD]
    for batch in range(len(statistics)):
        begin, end = batch * batch_size, min((batch + 1) * batch_size, len(order))
        share, totals = f32(1 / (end - begin)), statistics[batch]
        bonus = f32(settings[ENTROPY_WEIGHT]) * share
        mean, scale = f32(0), f32(1)
        if settings[NORMALIZE] != 0 and end - begin > 1:
            mean, scale = _standardiser(records, order, begin, end)
        for i in range(len(gradient)):
            gradient[i] = 0
        for start in range(begin, end, BLOCK):
            n = min(BLOCK, end - start)
            _gather(values, last + 1, observations, categories, order, start, n)
            _gather(values, np.int64(ADVANTAGE), records, plain, order, start, n)
            _forward(parameters, layers, values, n)
            for i in range(n):
                values[LOG_PROB, i] = values[ENTROPY, i] = 0
            if log_std == CATEGORICAL:
                _categorical_log_probs(values, slopes, first, last, n)
            else:
                _gaussian_log_probs(values, first, last, n, parameters, log_std)
            _surrogate(values, n, mean, scale, share, f32(settings[CLIP]), totals)
            if log_std == CATEGORICAL:
                _categorical_slopes(values, slopes, first, last, n, bonus)
            else:
                for j in range(last - first):
                    slope = _gaussian_slopes(values, slopes, first + j, n, parameters[log_std + j])
                    gradient[log_std + j] += slope - bonus * n
            weight = f32(settings[VALUE_WEIGHT]) * share
            totals[VALUE_LOSS] += share * _value_slopes(
                values, slopes, last, n, f32(settings[VALUE_CLIP]), weight
            )
            for row in range(first, last + 1):  # columns that only fill the last tile must add nothing
                for i in range(n, n + -n % TILE_COLUMNS):
                    slopes[row, i] = 0
            _backward(parameters, gradient, layers, values, slopes, n)
        if totals[KL] > settings[MAX_KL]:
            return batch + 1, REACHED_MAX_KL
        if not _adam(parameters, gradient, storage[2], storage[3], steps[0] + 1.0, settings):
            return batch + 1, NOT_FINITE
        for i in range(len(steps)):
            steps[i] += 1
    return len(statistics), FINISHED


@_entry
def estimate_advantages(
    rewards: Any,
    values: Any,
    starts: Any,
    last_values: Any,
    last_starts: Any,
    gamma: float,
    lam: float,
    out: Any,
) -> None:
    """Generalised advantage estimation, on (n_steps, n_envs) arrays."""
    following_values, following_starts = last_values, last_starts
    for step in range(len(rewards) - 1, -1, -1):
        for i in range(rewards.shape[1]):
            carried = out[step + 1, i] if step + 1 < len(rewards) else f32(0)
            future = f32(gamma) * (following_values[i] + f32(lam) * carried)
            out[step, i] = rewards[step, i] - values[step, i] + (f32(1) - following_starts[i]) * future
        following_values, following_starts = values[step], starts[step]
