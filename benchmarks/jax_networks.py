"""The networks of `jax_ppo.py`. Each is a list of (weights, biases), with both heads in the last."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier as barrier


def initial_network(key, case):
    """Orthogonal weights, as SB3 gives them. A convolution's are (kernel × kernel × channels, maps)."""
    shapes, size = [], case["observation"][0]
    if case["convolutions"]:
        side = case["observation"][1]
        for maps, kernel, stride in case["convolutions"]:
            shapes.append((kernel * kernel * size, maps))
            size, side = maps, (side - kernel) // stride + 1
        size *= side * side
    for width in case["layers"]:
        shapes.append((size, width))
        size = width
    gains = [2**0.5] * len(shapes)
    if units := case["units"]:
        shapes, gains, size = [*shapes, (size + units, 4 * units)], [*gains, 1.0], units
    shapes, gains = [*shapes, (size, case["actions"]), (size, 1)], [*gains, 0.01, 1.0]
    *hidden, actor, critic = (
        jax.nn.initializers.orthogonal(gain)(each, shape)
        for gain, each, shape in zip(gains, jax.random.split(key, len(shapes)), shapes, strict=True)
    )
    return [(each, jnp.zeros(each.shape[1])) for each in (*hidden, jnp.concatenate([actor, critic], axis=1))]


def _convolve(*arguments, **keywords):
    return jax.lax.conv_general_dilated(*arguments, **keywords, dimension_numbers=("NHWC", "HWIO", "NHWC"))


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def by_library(x, weights, kernel, stride):
    """A convolution of (n, height, width, channels)."""
    return _convolve(x, weights.reshape(kernel, kernel, x.shape[-1], -1), (stride, stride), "VALID")


def _library_slopes(kernel, stride, saved, slopes):
    """In the usual layout. Within a scan, the layouts that autodiff picks are twenty times slower."""
    x, weights = saved
    operands = barrier((x.transpose(3, 1, 2, 0), slopes.transpose(1, 2, 0, 3)))
    by_channel = barrier(_convolve(*operands, (1, 1), "VALID", rhs_dilation=(stride, stride)))
    flipped = barrier(weights.reshape(kernel, kernel, x.shape[-1], -1)[::-1, ::-1].swapaxes(2, 3))
    at_input = _convolve(slopes, flipped, (1, 1), [(kernel - 1,) * 2] * 2, (stride, stride))
    return at_input, by_channel.transpose(1, 2, 0, 3).reshape(weights.shape)


by_library.defvjp(lambda x, weights, *sizes: (by_library(x, weights, *sizes), (x, weights)), _library_slopes)


def by_patches(x, weights, kernel, stride):
    """The same convolution, as one matrix product."""
    n, side, _, channels = x.shape
    if stride > 1:  # fold each square of the stride into the channels, which leaves fewer and longer slices
        x = x.reshape(n, side // stride, stride, side // stride, stride, channels).swapaxes(2, 3)
        weights = weights.reshape(kernel // stride, stride, kernel // stride, stride, -1).swapaxes(1, 2)
        side, kernel = side // stride, kernel // stride
        x = x.reshape(n, side, side, -1)
    reach = side - kernel + 1
    patches = jnp.concatenate(
        [x[:, i : i + reach, j : j + reach] for i in range(kernel) for j in range(kernel)], -1
    )
    depth = patches.shape[-1]
    return (patches.reshape(-1, depth) @ weights.reshape(depth, -1)).reshape(n, reach, reach, -1)


def features(network, observations, case, options):
    """Of (n, ...) observations. Pictures have their channels last, as XLA prefers."""
    x, convolutions = observations, case["convolutions"]
    if convolutions:
        x, convolve = (
            x.astype(jnp.float32) / 255,
            by_library if options.convolution == "library" else by_patches,
        )
        for (weights, biases), (_, kernel, stride) in zip(network, convolutions, strict=False):
            x = jax.nn.relu(convolve(x, weights, kernel, stride) + biases)
        x = x.reshape(len(x), -1)
    for weights, biases in network[len(convolutions) :][: len(case["layers"])]:
        x = jax.nn.relu(x @ weights + biases)
    return x


def remember(network, x, memory, starts, options):
    """The LSTM over (steps, n, features). Returns its outputs and its last memory."""
    (weights, biases), inputs = network[-2], x.shape[-1]
    if options.gates == "split":  # the inputs' share of the gates, for all steps in one product
        x = (x.reshape(-1, inputs) @ weights[:inputs] + biases).reshape(*x.shape[:2], -1)

    def step(memory, given):
        output, cell = (each * (1 - given[1])[:, None] for each in memory)
        if options.gates == "split":
            gates = given[0] + output @ weights[inputs:]
        else:
            gates = jnp.concatenate([given[0], output], axis=1) @ weights + biases
        admit, keep, candidate, show = jnp.split(gates, 4, axis=1)
        cell = sigmoid(keep) * cell + sigmoid(admit) * jnp.tanh(candidate)
        output = sigmoid(show) * jnp.tanh(cell)
        return (output, cell), output

    step = jax.checkpoint(step, policy=jax.checkpoint_policies.dots_saveable) if options.recompute else step
    memory, outputs = jax.lax.scan(step, memory, (x, starts), unroll=options.unroll)
    return outputs, memory


def sigmoid(x):
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def forward(network, observations, memory, starts, case, options):
    """On (steps, n, ...). Returns (actions, steps × n) log-probabilities, the values and the next memory."""
    x = features(network, observations.reshape(-1, *observations.shape[2:]), case, options)
    if case["units"]:
        outputs, memory = remember(network, x.reshape(*starts.shape, -1), memory, starts, options)
        x = outputs.reshape(len(x), -1)
    x = (x @ network[-1][0] + network[-1][1]).T
    return jax.nn.log_softmax(x[:-1], axis=0), x[-1], memory
