"""Where the kernels find things.

`sheet` is (2, rows, STRIDE): the values of a block (see `tiles`), then the loss's slopes at those values.
Its rows are the fixed ones below, the actions, the network's outputs (logits or means, then the value),
the inputs and the hidden layers. `layers` has one row a layer, in the order of the forward pass.
"""

# The rows of `storage`. The last two are Adam's moments.
PARAMETERS, GRADIENT, MEAN, SQUARE = range(4)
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
STATISTICS = 5  # a piece's tally holds that many, and then its slopes at a Gaussian policy's log_std
# How a minibatch ends.
FINISHED, REACHED_MAX_KL, NOT_FINITE = range(3)
