"""A fully jitted JAX PPO on gymnax's CartPole: the peer that `ppo_speed.py` runs in its own interpreter.

Needs jax, optax and gymnax. The whole of training is one compiled scan. The options are the choices that
change its speed and not its maths; the defaults are the fastest found. Prints one line of JSON.
"""

import argparse
import json
import os
import time

os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512")
os.environ["JAX_PLATFORMS"] = "cpu"

import gymnax
import jax
import jax.numpy as jnp
import optax

N_ENVS, N_STEPS, BATCH_SIZE, N_EPOCHS, WIDTH = 256, 32, 2048, 2, 64
RATE, GAMMA, LAMBDA, CLIP, ENTROPY_WEIGHT, VALUE_WEIGHT, MAX_NORM = 3e-3, 0.98, 0.9, 0.2, 0.01, 0.5, 0.5
ROLLOUT = N_ENVS * N_STEPS


def initial_network(key):
    shapes = [(4, WIDTH), (WIDTH, WIDTH), (WIDTH, 2), (WIDTH, 1)]
    gains = [2**0.5, 2**0.5, 0.01, 1.0]
    first, second, actor, critic = (
        jax.nn.initializers.orthogonal(gain)(each, shape)
        for gain, each, shape in zip(gains, jax.random.split(key, 4), shapes, strict=True)
    )
    weights = first, second, jnp.concatenate([actor, critic], axis=1)  # both heads in one product
    return [(each, jnp.zeros(each.shape[1])) for each in weights]


def forward(network, observations, samples_last):
    """Returns (2, n) log-probabilities and (n,) values."""
    x = observations.T if samples_last else observations
    for index, (weights, biases) in enumerate(network):
        x = weights.T @ x + biases[:, None] if samples_last else x @ weights + biases
        x = jax.nn.relu(x) if index < len(network) - 1 else x
    x = x if samples_last else x.T
    return jax.nn.log_softmax(x[:2], axis=0), x[2]


def shuffle(key, packed):
    if not packed:
        return jax.random.permutation(key, ROLLOUT)
    # One sort of random high bits over the index is much cheaper than the library's sorts of pairs.
    keys = jax.random.bits(key, (ROLLOUT,), jnp.uint32) // ROLLOUT * ROLLOUT
    return jax.lax.sort(keys + jnp.arange(ROLLOUT, dtype=jnp.uint32), is_stable=False) % ROLLOUT


def make_training(options):
    env, env_params = gymnax.make("CartPole-v1")
    optimizer = optax.flatten(optax.chain(optax.clip_by_global_norm(MAX_NORM), optax.adam(RATE, eps=1e-5)))
    samples_last = options.layout == "samples-last"

    def loss(network, block):
        observations, actions, old_log_probs, returns, advantages = block
        log_probs, values = forward(network, observations, samples_last)
        ratio = jnp.exp(jnp.where(actions == 0, log_probs[0], log_probs[1]) - old_log_probs)
        objective = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantages)
        entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=0)
        losses = VALUE_WEIGHT * (values - returns) ** 2 - objective - ENTROPY_WEIGHT * entropy
        return losses.sum() / BATCH_SIZE

    def train_minibatch(learner, batch):
        network, moments = learner
        *rest, advantages = batch
        batch = (*rest, (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8))

        def add_block(total, block):
            return jax.tree.map(jnp.add, total, jax.grad(loss)(network, block)), None

        blocks = jax.tree.map(lambda x: x.reshape(-1, options.block, *x.shape[1:]), batch)
        gradient, _ = jax.lax.scan(add_block, jax.tree.map(jnp.zeros_like, network), blocks)
        updates, moments = optimizer.update(gradient, moments)
        return (optax.apply_updates(network, updates), moments), None

    def iteration(carry, key):
        learner, world = carry
        action_key, env_key, shuffle_key = jax.random.split(key, 3)

        def step(world, noise):
            observations, states = world
            uniform, keys = noise
            log_probs, values = forward(learner[0], observations, samples_last)
            actions = (uniform >= jnp.exp(log_probs[0])).astype(jnp.int32)
            following, new_states, rewards, *flags, _ = jax.vmap(env.step, (0, 0, 0, None))(
                keys, states, actions, env_params
            )
            dones = jnp.stack(flags).any(axis=0)
            taken = jnp.where(actions == 0, log_probs[0], log_probs[1])
            # A time-out is bootstrapped from the step's own value, which saves JAX a second forward pass.
            rewards += GAMMA * values * (states.time + 1 >= env_params.max_steps_in_episode)
            lengths = jnp.where(dones, states.time + 1, 0)
            return (following, new_states), (observations, actions, taken, values, rewards, dones, lengths)

        noise = (
            jax.random.uniform(action_key, (N_STEPS, N_ENVS)),
            jax.random.split(env_key, (N_STEPS, N_ENVS)),
        )
        world, steps = jax.lax.scan(step, world, noise)
        observations, actions, log_probs, values, rewards, dones, lengths = steps

        def look_back(later, step):
            (advantage, next_value), (value, reward, done) = later, step
            advantage = reward - value + GAMMA * (1 - done) * (next_value + LAMBDA * advantage)
            return (advantage, value), advantage

        last = jnp.zeros(N_ENVS), forward(learner[0], world[0], samples_last)[1]
        _, advantages = jax.lax.scan(look_back, last, (values, rewards, dones), reverse=True)
        data = observations, actions, log_probs, advantages + values, advantages
        data = jax.tree.map(lambda x: x.reshape(ROLLOUT, *x.shape[2:]), data)

        def epoch(learner, key):
            order = shuffle(key, options.shuffle == "packed").reshape(-1, BATCH_SIZE)
            return jax.lax.scan(train_minibatch, learner, jax.tree.map(lambda x: x[order], data))

        learner, _ = jax.lax.scan(epoch, learner, jax.random.split(shuffle_key, N_EPOCHS))
        return (learner, world), (lengths.sum(), dones.sum())

    def train(key):
        network_key, reset_key, key = jax.random.split(key, 3)
        network = initial_network(network_key)
        world = jax.vmap(env.reset, (0, None))(jax.random.split(reset_key, N_ENVS), env_params)
        keys = jax.random.split(key, -(-options.steps // ROLLOUT))
        return jax.lax.scan(iteration, ((network, optimizer.init(network)), world), keys)[1]

    return train


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--block", type=int, default=512, help="samples in each piece of a minibatch")
    parser.add_argument("--layout", choices=["samples-first", "samples-last"], default="samples-first")
    parser.add_argument("--shuffle", choices=["packed", "library"], default="packed")
    parser.add_argument("--generator", default="threefry2x32")
    options = parser.parse_args()

    key = jax.random.key(options.seed, impl=options.generator)
    start = time.process_time()
    train = jax.jit(make_training(options)).lower(key).compile()
    compiled = time.process_time()
    lengths, episodes = jax.device_get(train(key))
    seconds = time.process_time() - compiled
    recent = int((episodes[::-1].cumsum() < 100).sum()) + 1  # the rollouts that hold the last 100 episodes
    result = {
        "speed": len(lengths) * ROLLOUT / seconds,
        "return": float(lengths[-recent:].sum() / episodes[-recent:].sum()),
        "compile_seconds": compiled - start,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
