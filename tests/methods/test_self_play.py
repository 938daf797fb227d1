import runpy

import gymnasium
import numpy as np
import pytest
import stable_baselines3
from gymnasium import spaces
from small_runs import ROOT, assert_same_state, events, final_state, scalars

import currl
from currl.agents import PPO
from currl.envs.hallway import LEFT, RIGHT, STOP, BatchedHallway
from currl.experiments.problems import load_problem
from currl.methods.films import agent_film
from currl.methods.self_play.history import GameHistory
from currl.wrappers.global_randomness import own_randomness

CAR = ROOT / "envs" / "mountain_car.py"
KNOB = currl.TaskSpace(stride=currl.Int(1, 2))
SMALL = {"n_envs": 32, "n_steps": 16, "batch_size": 256, "n_epochs": 1, "shared_layers": [16]}


class Line(gymnasium.Env):
    """Walk from 0 to 6; below -3 is a cliff. It counts the steps of all its copies."""

    observation_space = spaces.Box(-10, 10, (1,))
    action_space = spaces.Discrete(2)
    stride, steps = 1, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.set_state(np.zeros(1)), {}

    def step(self, action):
        assert self.action_space.contains(action)
        Line.steps += 1
        self.x += self.stride * self.move(action)
        return self.observe(), float(self.x >= 6), not -3 <= self.x < 6, False, {"is_success": self.x >= 6}

    def move(self, action):
        return 2 * action - 1

    def observe(self):
        return np.array([self.x], np.float32)

    def get_state(self):
        return np.array([self.x])

    def set_state(self, state):
        self.x = state[0]
        return self.observe()

    def same_state(self, state, goal):
        return abs(state[0] - goal[0]) < 0.5


class SmoothLine(Line):
    observation_space = spaces.Dict(x=spaces.Box(-10, 10, (1, 1)), side=spaces.Discrete(2))
    action_space = spaces.Box(2, 4, (1,))

    def move(self, action):
        return action[0] - 3

    def observe(self):
        return {"x": np.array([[self.x]], np.float32), "side": int(self.x > 0)}


@pytest.fixture(autouse=True)
def seeded():
    with own_randomness(0):  # Alice's minibatches come from the global generator, as SB3's do
        yield


def hallway(n_envs=64, **options):
    teacher = currl.make_teacher("self-play", BatchedHallway(1).task_space, 0, **options)
    return currl.make_vec_env("currl/Hallway-v0", teacher, n_envs, seed=0)


def line(env=Line, n_envs=4, **options):
    teacher = currl.make_teacher("self-play", KNOB, 0, **{"max_steps": 24, **options})
    return currl.make_vec_env(env, teacher, n_envs, apply="attributes", seed=0)


def cells(observations):
    return observations["observation"].argmax(axis=1), observations["desired_goal"].argmax(axis=1)


def finished(env, policy, steps):
    """The last infos of the episodes that `policy` ends."""
    observations, infos = env.reset(), []
    for _ in range(steps):
        observations, _, dones, step_infos = env.step(policy(observations))
        infos += [step_infos[row] for row in np.flatnonzero(dones)]
    return infos


def perfect_bob(observations):
    cell, goal = cells(observations)
    return np.select([cell < goal, cell > goal], [RIGHT, LEFT], STOP)


@pytest.mark.parametrize("mode", ["repeat", "reverse"])
def test_bob_starts_where_alice_did_or_must_return_there(mode):
    env = hallway(mode=mode, target_share=0)
    cell, goal = cells(env.reset())
    at_her_start, at_her_end = (cell, goal) if mode == "repeat" else (goal, cell)
    assert (at_her_start == env.feed.playing["start"]).all() and (at_her_end != at_her_start).mean() > 0.5


@pytest.mark.parametrize("bob", ["perfect", "never stops", "stops at once"])
def test_both_rewards_follow_the_papers_formulas(bob, monkeypatch):
    env, earned = hallway(max_steps=20, reward_scale=0.1), {}
    monkeypatch.setattr(
        env.feed.alice, "reward", lambda games, rewards: earned.update(zip(games, rewards, strict=True))
    )
    fixed = {"never stops": LEFT, "stops at once": STOP}.get(bob)
    infos = finished(env, perfect_bob if fixed is None else lambda _: np.full(64, fixed), 30)
    games = [info for info in infos if info["alice_steps"]]
    for info in games:
        t_a, t_b = info["alice_steps"], info["bob_steps"]
        assert t_b == (info["episode"]["l"] if info["score"] else 20 - t_a) and t_a + t_b <= 20
        assert info["episode"]["r"] == pytest.approx(-0.1 * t_b) and not info["TimeLimit.truncated"]
    expected = sorted(0.1 * (info["bob_steps"] - info["alice_steps"]) for info in games)
    assert sorted(each for each in earned.values() if each) == pytest.approx(
        [each for each in expected if each > 0]
    )
    assert (np.mean([info["score"] for info in games]) > 0.9) == (bob == "perfect")
    targets = [info for info in infos if not info["alice_steps"]]
    assert len(targets) == env.teacher.target_episodes > 0
    assert all(info["episode"]["r"] == info["score"] for info in targets)


def test_a_win_reward_is_paid_for_won_games_only():
    env = hallway(target_share=0, reward_scale=0.1, win_reward=2)
    infos = finished(
        env, lambda seen: np.minimum(2 * perfect_bob(seen), STOP), 10
    )  # he stops short of going right
    assert {info["score"] for info in infos} == {0, 1}
    for info in infos:
        assert info["episode"]["r"] == pytest.approx(2 * info["score"] - 0.1 * info["bob_steps"])


def test_an_alice_who_never_stops_leaves_bob_no_game():
    env = hallway(max_steps=10, alice="random", alice_options={"first_steps": 1e9})
    infos = finished(env, perfect_bob, 5)
    assert not any(info["alice_steps"] for info in infos)
    assert env.teacher.extra_steps == 10 * env.teacher.games_played > 0


@pytest.mark.parametrize("alice", ["learned", "random"])
def test_a_learning_alice_finds_bobs_blind_spot(alice):
    env = hallway(256, alice=alice, target_share=0, games={"start": 12})
    for _ in range(150):  # Bob never goes right
        actions = perfect_bob(env.batch.observations if env.feed.started else env.reset())
        env.step(np.where(actions == RIGHT, STOP, actions))
    means = env.teacher.metrics()
    if alice == "learned":
        assert means["bob_success"] < 0.1 and means["alice_steps"] < 5  # a random one takes 7.5
    else:
        assert means["bob_success"] > 0.5 and means["alice_steps"] == pytest.approx(60 / 8, rel=0.1)


@pytest.mark.parametrize(("first_steps", "shortens"), [(5, False), (1000, True)])
def test_without_any_reward_alice_changes_only_if_her_games_are_too_long_to_pay(first_steps, shortens):
    env = hallway(256, target_share=0, max_steps=30, alice_options={"first_steps": first_steps})
    env.feed.reward_scale = 0
    stop_logit = env.feed.alice.policy.action_net.bias[STOP].item()
    finished(env, perfect_bob, 20 - 19 * shortens)
    change = env.feed.alice.policy.action_net.bias[STOP].item() - stop_logit
    assert env.teacher.games_played > 600 and (change > 0 if shortens else change == 0)


def test_self_play_alone_teaches_the_hallway(tmp_path):
    options = {"self-play": {"target_share": 0}}
    result = currl.train("hallway", teacher="self-play", teacher_options=options, until=0.8, out=tmp_path)
    assert result.solved_at is not None and scalars(tmp_path, "teacher/target_episodes")[-1][1] == 0
    assert scalars(tmp_path, "teacher/alice_steps") and "pictures/alice" in events(tmp_path)
    assert (tmp_path / "pictures" / "alice.png").exists()


@pytest.mark.parametrize("learner", [PPO, stable_baselines3.PPO])
def test_every_step_of_both_players_is_counted(learner):
    env = line(alice_options={"first_steps": 5})
    Line.steps = 0
    model = learner("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(2000, currl.TeacherCallback())
    bobs_steps = model.num_timesteps - env.teacher.extra_steps
    assert bobs_steps % 256 == 0 and 0 < bobs_steps < 2000
    stops = model.num_timesteps - Line.steps  # STOP counts as a step, though the environment never sees it
    assert 0.5 * env.teacher.games_played < stops <= env.teacher.issued


@pytest.mark.parametrize("mode", ["repeat", "reverse"])
def test_an_outside_game_shows_its_goal_and_ends_there(mode):
    env = line(mode=mode, games={"stride": 1}, alice="random", target_share=0, hidden_share=0)
    infos = finished(env, lambda seen: (seen[:, 1] >= seen[:, 0]).astype(int), 80)
    games = [info for info in infos if info["alice_steps"]]
    assert len(games) > 50 and np.mean([info["score"] for info in games]) > 0.95
    for info in games:
        x, goal, is_game, clock = info["terminal_observation"]
        assert (x == goal) == info["score"] and (goal == 0) == (mode == "reverse") and is_game
        assert clock == pytest.approx((info["alice_steps"] + info["episode"]["l"]) / 24)


def test_some_outside_games_hide_their_goal_and_can_still_be_won():
    infos = finished(line(target_share=0, hidden_share=0.5), lambda _: np.ones(4, int), 200)
    hidden = [info for info in infos if not info["terminal_observation"][1:].any()]
    assert 0.35 < len(hidden) / len(infos) < 0.65 and any(info["score"] for info in hidden)


def test_falling_off_the_cliff_costs_bob_all_his_steps():
    games = finished(line(target_share=0, games={"stride": 1}), lambda _: np.zeros(4, int), 40)
    lost = [info for info in games if not info["score"]]
    assert lost and all(info["episode"]["r"] == pytest.approx(info["alice_steps"] / 24 - 1) for info in lost)


def test_the_environments_own_time_limit_is_a_loss_for_bob_but_no_lump_sum():
    env = line(
        lambda: gymnasium.wrappers.TimeLimit(Line(), 6), target_share=0, games={"stride": 1}, max_steps=50
    )
    infos = finished(env, lambda seen: (seen[:, 0] < 0).astype(int), 40)  # Bob shuffles on the spot
    lost = [info for info in infos if not info["score"]]
    assert lost and all(info["TimeLimit.truncated"] and info["alice_steps"] <= 6 for info in lost)
    assert all(info["alice_steps"] + info["bob_steps"] == 50 for info in lost)
    assert [info["episode"]["r"] for info in lost] == pytest.approx([-6 / 50] * len(lost))


def test_real_actions_and_dict_observations_work_from_train(tmp_path):
    problem = currl.Problem(SmoothLine, space=KNOB, apply="attributes", teacher="self-play")
    options = {"self-play": {"max_steps": 24}}
    currl.train(problem, steps=3000, teacher_options=options, learner_options={"n_envs": 4}, out=tmp_path)
    assert 1.5 < scalars(tmp_path, "teacher/alice_steps")[0][1] < 5
    assert 0 < scalars(tmp_path, "teacher/bob_success")[-1][1] < 1


def test_with_only_target_episodes_it_is_the_plain_environment_for_bob():
    env = line(target_share=1, target={"stride": 2})
    infos = finished(env, lambda _: np.ones(4, int), 60)
    assert len(infos) == 80 and env.teacher.extra_steps == 0
    assert all(info["terminal_observation"].tolist() == [6, 0, 0, 0] and info["score"] for info in infos)


@pytest.mark.parametrize(
    ("env", "learner", "steps"),
    [("key-door-light", "currl-ppo", 30_000), ("hallway", "ppo", 10_000), (CAR, "currl-ppo", 15_000)],
)
def test_a_resumed_run_is_bit_identical(env, learner, steps, tmp_path, monkeypatch):
    monkeypatch.setattr("currl.experiments.run.Run._draw", lambda run, final: None)
    monkeypatch.setattr(
        currl.Problem, "evaluation_tasks", lambda problem, n, rng: problem.space.sample(2, rng)
    )
    settings = {
        "teacher": "self-play",
        "learner": learner,
        "learner_options": SMALL,
        "teacher_options": {} if env == CAR else {"self-play": {"max_steps": 30}},
        "eval_every_steps": 10**6,
    }
    currl.train(env, steps=2 * steps, out=tmp_path / "whole", **settings)
    currl.train(env, steps=steps, out=tmp_path / "parts", **settings)
    halfway = final_state(tmp_path / "parts")["environment"]["feed"]["alice"]["policy"]
    currl.resume(tmp_path / "parts", steps=2 * steps)
    whole = final_state(tmp_path / "whole")
    assert_same_state(whole, final_state(tmp_path / "parts"))
    assert (
        whole["environment"]["feed"]["alice"]["policy"]["action_net.bias"] != halfway["action_net.bias"]
    ).any()


def test_a_second_reset_drops_the_games_in_play():
    env = hallway(256)
    for _ in range(20):
        finished(env, lambda _: np.full(256, LEFT), 1)
    assert len(np.unique(np.concatenate([step[0] for step in env.feed.alice._waiting]))) < 1100


@pytest.mark.parametrize("mode", ["repeat", "reverse"])
def test_key_door_lights_games_default_to_small_grids_that_suit_the_mode(mode):
    def playing(**options):
        teacher = currl.make_teacher(
            "self-play", load_problem("key-door-light").space, 0, mode=mode, target_share=0, **options
        )
        env = currl.make_vec_env("currl/KeyDoorLight-v0", teacher, 64, seed=0)
        env.reset()
        return env.feed.playing

    tasks = playing()
    assert tasks["size"].max() == 12 and {*tasks["dark"], *tasks["door"]} == {mode == "repeat"}
    assert playing(games={})["size"].max() > 50


def test_key_door_light_is_pictured_and_can_be_filmed():
    problem = load_problem("key-door-light")
    problem = currl.Problem(problem.env, space=problem.space, target={"size": 5}, teacher="self-play")
    training = problem.start(0)
    training.run(1, lambda: None)
    assert training.pictures(True)["alice"].shape == (272, 800, 3)
    assert agent_film(training, True)["agent"].ndim == 4


def test_the_history_stays_small_and_keeps_its_totals():
    history = GameHistory(("light", "door"))
    for turn in range(1000):
        history.add(np.array([turn, turn]), np.array([0, 2]), {"bob_steps": 4})
    means = history.means()
    assert len(means["games"]) == 125 and means["games"][-1] == 2000
    assert (
        means["alice_steps"][[0, -1]].tolist() == [3.5, 995.5] and (means["touched"] == [0.5, 0, 0.5]).all()
    )


def test_the_example_is_gymnasiums_car_with_reward_only_at_the_flag():
    car, own = runpy.run_path(str(CAR))["FlagOnlyCar"](), gymnasium.make("MountainCar-v0")
    for pumps in (False, True):
        velocity, rewards, ended = own.reset(seed=0)[0][1], [], False
        car.reset(seed=0)
        while not ended:
            action = 2 * (velocity >= 0) if pumps else 2
            (position, velocity), _, *ending, _ = own.step(action)
            seen, reward, *same_ending, _ = car.step(action)
            assert seen == pytest.approx([(position + 0.3) / 0.9, velocity / 0.07], abs=1e-6)
            assert ending == same_ending
            rewards, ended = [*rewards, reward], any(ending)
        assert sum(rewards) == rewards[-1] == pumps and (len(rewards) == 200) != pumps


def test_an_environment_without_the_protocol_is_told_what_to_add(tmp_path):
    with pytest.raises(currl.CurrlError, match=r"Corridor.*get_state\(self\).*set_state.*same_state"):
        currl.train(ROOT / "envs" / "template.py", teacher="self-play", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"get_state": lambda self: {"x": self.x}}, "one NumPy array"),
        ({"get_state": lambda self: np.zeros(1)}, "Save all that is observed"),
        ({"same_state": lambda self, state, goal: False}, "must be true"),
        ({"same_state": lambda self, state, goal: True}, "nothing to do"),
        ({"action_space": spaces.MultiBinary(1), "move": lambda self, a: a[0]}, "Discrete or bounded Box"),
        ({"observation_space": spaces.Box(0, 255, (84, 84, 3), np.uint8)}, "at most 10,000"),
    ],
)
def test_a_faulty_protocol_is_explained(changes, message, monkeypatch):
    monkeypatch.setattr("currl.methods.self_play.games.MAX_EMPTY_GAMES", 100)
    with pytest.raises(currl.CurrlError, match=message):
        line(type("Faulty", (Line,), changes), target_share=0).reset()


def test_a_wrapper_that_hides_set_states_observation_is_noticed():
    def doubled():
        return gymnasium.wrappers.TransformObservation(Line(), lambda seen: 2 * seen, Line.observation_space)

    with pytest.raises(currl.CurrlError, match="outside any wrapper"):
        line(doubled)


def test_alices_options_are_checked():
    with pytest.raises(currl.CurrlError, match="Did you mean 'ent_coef'"):
        hallway(alice_options={"ent_cof": 0.1})
    with pytest.raises(currl.CurrlError, match="learning_rate"):
        hallway(alice_options={"learning_rate": "fast"})
