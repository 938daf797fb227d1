"""A fully jitted JAX PPO: the peer that `ppo_speed.py` runs in its own interpreter.

Needs jax, optax and gymnax. The whole of training is one compiled scan. The options are the choices that
change its speed; the defaults are the fastest found. For each seed on its input, it prints a line of JSON.
"""

import argparse
import json
import os
import sys
import time

from learner_cases import CASES, COMMON, PICTURE_STEPS, pictures

FASTEST = {
    "dense": {"block": 512},
    "lstm": {"block": 1024},
    "small-cnn": {"block": 64, "convolution": "patches"},
    "nature-cnn": {"block": 32, "convolution": "library"},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", choices=CASES)
parser.add_argument("--cores", type=int, default=1)
parser.add_argument("--split", choices=["devices", "operations"], default="devices", help="among the cores")
parser.add_argument("--steps", type=int)
parser.add_argument("--block", type=int, help="samples in each piece of a minibatch")
parser.add_argument("--shuffle", choices=["packed", "library"], default="packed")
parser.add_argument("--convolution", choices=["patches", "library"])
parser.add_argument("--gates", choices=["split", "joined"], default="split")
parser.add_argument("--recompute", action="store_true", help="keep only the LSTM's products for its gradient")
parser.add_argument("--unroll", type=int, default=1)
parser.add_argument("--generator", default="threefry2x32")
parser.set_defaults(**FASTEST[parser.parse_args().case])
options = parser.parse_args()
DEVICES = options.cores if options.split == "devices" else 1  # each has a share of the environments

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = (
    f"--xla_cpu_multi_thread_eigen={str(options.cores > DEVICES).lower()} --xla_cpu_prefer_vector_width=512 "
    f"--xla_force_host_platform_device_count={DEVICES} {os.environ.get('XLA_FLAGS', '')}"
)

import gymnax  # noqa: E402 - XLA reads its flags on import
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import optax  # noqa: E402
from jax.flatten_util import ravel_pytree  # noqa: E402
from jax_networks import forward, initial_network  # noqa: E402

CASE = CASES[options.case]
GAMMA, LAMBDA, ENTROPY_WEIGHT = COMMON["gamma"], COMMON["gae_lambda"], COMMON["ent_coef"]
CLIP, VALUE_WEIGHT, MAX_NORM = 0.2, 0.5, 0.5
# Of one device. A minibatch is made of sequences, which without memory have one step.
N_ENVS, N_STEPS, BATCH_SIZE = (
    CASE["n_envs"] // DEVICES,
    CASE["n_steps"],
    CASE["batch_size"] // DEVICES,
)
LENGTH = N_STEPS if CASE["units"] else 1
SEQUENCES, BLOCK = N_ENVS * N_STEPS // LENGTH, min(options.block, BATCH_SIZE)
ROLLOUT = CASE["n_envs"] * N_STEPS
OPTIMIZER = optax.chain(optax.clip_by_global_norm(MAX_NORM), optax.adam(CASE["learning_rate"], eps=1e-5))
OPTIMIZER = OPTIMIZER if CASE["convolutions"] else optax.flatten(OPTIMIZER)


def cartpole():
    env, parameters = gymnax.make("CartPole-v1")

    def step(key, state, action):
        observation, following, reward, *flags, _ = env.step(key, state, action, parameters)
        timed_out = state.time + 1 >= parameters.max_steps_in_episode
        return observation, following, reward, jnp.stack(flags).any(), timed_out, state.time + 1.0

    return lambda key: env.reset(key, parameters), step


def picture_game():
    bank = jnp.asarray(pictures(CASE).transpose(0, 2, 3, 1))

    def show(key, time=0, total=0.0):
        shown = jax.random.randint(key, (), 0, len(bank))
        return bank[shown], (shown, time, total)

    def step(key, state, action):
        reward, done = (action == state[0]).astype(jnp.float32), state[1] + 1 == PICTURE_STEPS
        total = state[2] + reward
        return *show(key, (state[1] + 1) * ~done, total * ~done), reward, done, False, total

    return show, step


reset_env, step_env = picture_game() if CASE["convolutions"] else cartpole()


def shuffle(key):
    if options.shuffle == "library":
        return jax.random.permutation(key, SEQUENCES)
    # One sort of random high bits over the index is much cheaper than the library's sorts of pairs.
    keys = jax.random.bits(key, (SEQUENCES,), jnp.uint32) // SEQUENCES * SEQUENCES
    return jax.lax.sort(keys + jnp.arange(SEQUENCES, dtype=jnp.uint32), is_stable=False) % SEQUENCES


def chosen(log_probs, actions):
    return sum(jnp.where(actions == action, row, 0) for action, row in enumerate(log_probs))


def loss(network, block):
    memory, (observations, starts, *rest) = block
    actions, old_log_probs, returns, advantages = (each.swapaxes(0, 1).ravel() for each in rest)
    log_probs, values, _ = forward(network, observations.swapaxes(0, 1), memory, starts.T, CASE, options)
    ratio = jnp.exp(chosen(log_probs, actions) - old_log_probs)
    objective = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=0)
    return (VALUE_WEIGHT * (values - returns) ** 2 - objective - ENTROPY_WEIGHT * entropy).sum() / CASE[
        "batch_size"
    ]


def train_minibatch(learner, batch):
    """Each device normalises its own advantages, which saves a meeting."""
    (network, moments), (memory, (*rest, advantages)) = learner, batch
    batch = memory, (*rest, (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8))

    def add_block(total, block):
        return jax.tree.map(jnp.add, total, jax.grad(loss)(network, block)), None

    blocks = jax.tree.map(lambda x: x.reshape(-1, BLOCK // LENGTH, *x.shape[1:]), batch)
    gradient, _ = jax.lax.scan(add_block, jax.tree.map(jnp.zeros_like, network), blocks)
    if DEVICES > 1:
        flat, unflatten = ravel_pytree(gradient)
        gradient = unflatten(jax.lax.psum(flat, "devices"))
    updates, moments = OPTIMIZER.update(gradient, moments)
    return (optax.apply_updates(network, updates), moments), None


def iteration(carry, key):
    learner, world = carry
    action_key, env_key, shuffle_key = jax.random.split(key, 3)
    first_memory = world[2]

    def look(world):
        return forward(learner[0], world[0][None], world[2], world[3][None], CASE, options)

    def step(world, noise):
        (uniform, keys), (log_probs, values, memory) = noise, look(world)
        actions = (uniform >= jnp.exp(log_probs[:-1]).cumsum(axis=0)).sum(axis=0)
        following, states, rewards, dones, timed_out, totals = jax.vmap(step_env)(keys, world[1], actions)
        # A time-out is bootstrapped from the step's own value, which saves JAX a second forward pass.
        rewards += GAMMA * values * timed_out
        record = (
            world[0],
            world[3],
            actions,
            chosen(log_probs, actions),
            values,
            rewards,
            dones,
            totals * dones,
        )
        return (following, states, memory, dones), record

    noise = jax.random.uniform(action_key, (N_STEPS, N_ENVS)), jax.random.split(env_key, (N_STEPS, N_ENVS))
    world, (*data, values, rewards, dones, totals) = jax.lax.scan(step, world, noise)

    def look_back(later, step):
        (advantage, next_value), (value, reward, done) = later, step
        advantage = reward - value + GAMMA * (1 - done) * (next_value + LAMBDA * advantage)
        return (advantage, value), advantage

    _, advantages = jax.lax.scan(
        look_back, (jnp.zeros(N_ENVS), look(world)[1]), (values, rewards, dones), reverse=True
    )
    data = (*data, advantages + values, advantages)
    data = first_memory, tuple(x.reshape(LENGTH, SEQUENCES, *x.shape[2:]).swapaxes(0, 1) for x in data)

    def epoch(learner, key):
        order = shuffle(key).reshape(-1, BATCH_SIZE // LENGTH)
        return jax.lax.scan(train_minibatch, learner, jax.tree.map(lambda x: x[order], data))

    learner, _ = jax.lax.scan(epoch, learner, jax.random.split(shuffle_key, CASE["n_epochs"]))
    return (learner, world), (totals.sum()[None], dones.sum()[None])


def train(network, key):
    if DEVICES > 1:
        key = jax.random.fold_in(key, jax.lax.axis_index("devices"))
    reset_key, key = jax.random.split(key)
    memory = (jnp.zeros((N_ENVS, CASE["units"])),) * 2 if CASE["units"] else ()
    world = *jax.vmap(reset_env)(jax.random.split(reset_key, N_ENVS)), memory, jnp.ones(N_ENVS, bool)
    keys = jax.random.split(key, -(-(options.steps or CASE["steps"]) // ROLLOUT))
    (learner, _), episodes = jax.lax.scan(iteration, ((network, OPTIMIZER.init(network)), world), keys)
    return learner[0], episodes  # without the network, XLA would drop an update that nothing reads


def main():
    whole, spec = train, jax.sharding.PartitionSpec
    if DEVICES > 1:
        mesh = jax.sharding.Mesh(jax.devices(), "devices")
        whole = jax.shard_map(
            train, mesh=mesh, in_specs=spec(), out_specs=(spec(), spec(None, "devices")), check_vma=False
        )
    compiled, make_network = None, jax.jit(lambda key: initial_network(key, CASE))
    for seed in sys.stdin:
        network_key, key = jax.random.split(jax.random.key(int(seed), impl=options.generator))
        network = jax.block_until_ready(make_network(network_key))
        compiled = compiled or jax.jit(whole).lower(network, key).compile()
        start, cpu_start = time.perf_counter(), time.process_time()
        totals, episodes = (each.sum(axis=1) for each in jax.device_get(compiled(network, key))[1])
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        recent = (
            int((episodes[::-1].cumsum() < 100).sum()) + 1
        )  # the rollouts that hold the last 100 episodes
        last_return = float(totals[-recent:].sum() / episodes[-recent:].sum())
        result = {"steps": len(totals) * ROLLOUT, "seconds": seconds, "cpu_seconds": cpu_seconds}
        print(json.dumps(result | {"return": last_return}), flush=True)


if __name__ == "__main__":
    main()
