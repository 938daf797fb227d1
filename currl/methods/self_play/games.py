"""Alice's half of the games. She plays a round of them ahead of Bob, side by side in an arena of her own."""

from typing import Any

import numpy as np

from currl.batched import select_rows
from currl.envs.arena import Arena
from currl.errors import CurrlError, unknown
from currl.methods.self_play.alice import Alice
from currl.methods.self_play.history import GameHistory
from currl.problem import keyword_defaults
from currl.tasks import Region, Tasks
from currl.tasks.batch import ID, PLAYER
from currl.teachers.self_play import ALICE, SelfPlay, alice_rewards
from currl.wrappers.feed import TaskFeed

MAX_EMPTY_GAMES = 20_000  # in a row, none of which leaves Bob anything to do
ALICE_STEPS, TOUCHED = range(2)  # the columns of a task's notes


class GameFeed(TaskFeed):
    """Bob's environments get the teacher's tasks only after Alice has made her moves in them.

    Her steps count in `teacher.extra_steps`, and through `TeacherCallback` in the learner's `num_timesteps`.
    """

    state_fields = (
        *("alice", "arena", "history", "_table", "_notes", "_states", "_next"),
        *("_unbilled", "_empty_games"),
    )
    teacher: SelfPlay

    def __init__(self, teacher: SelfPlay, n_envs: int, arena: Arena, round_size: int) -> None:
        super().__init__(teacher, n_envs, "score", lookahead=False)
        self.arena, self._round_size = arena, round_size
        self.reward_scale = teacher.reward_scale or 1 / arena.max_steps
        if teacher.games.spec is None:
            teacher.games = Region(self.space, arena.default_games(self.space, teacher.mode))
        arena_seed, alice_seed = teacher.rng.integers(2**31, size=2).tolist()
        arena.seed(arena_seed)
        for name in teacher.alice_options.keys() - (known := keyword_defaults(Alice).keys()):
            raise unknown("option for Alice", name, known)
        self.alice = Alice(arena, alice_seed, teacher.alice == "learned", **teacher.alice_options)
        self.history = GameHistory(arena.objects)
        # The prepared tasks. Those before `_next` have gone to Bob.
        self._table = self.playing.table[:0].copy()
        self._notes = np.zeros((0, 2), np.int64)
        self._states: np.ndarray | None = None  # (tasks, 2, width): Bob's start and goal
        self._next = 0
        self._unbilled = 0
        self._empty_games = 0

    def _ask(self, n: int) -> np.ndarray:
        while len(self._table) - self._next < n:
            self._play_round()
        self._next += n
        return self._table[self._next - n : self._next]

    def challenges(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The notes and states of the n tasks that were handed out last."""
        assert self._states is not None
        return self._notes[self._next - n : self._next], self._states[self._next - n : self._next]

    def before_step(self) -> None:
        super().before_step()
        self._bill()

    def _bill(self) -> None:
        """SB3 resets before it starts the callbacks, so the first rounds wait for the first step."""
        if self._unbilled and self.side_player is not None:
            self.side_player.model.num_timesteps += self._unbilled  # type: ignore[attr-defined]
            self._unbilled = 0

    def tell(self, tasks: Tasks, scores: Any, signals: dict[str, Any]) -> None:
        super().tell(tasks, scores, signals)
        alice_steps = signals["alice_steps"]
        is_game = alice_steps > 0
        rewards = alice_rewards(alice_steps, signals["bob_steps"], self.reward_scale)
        self.alice.reward(tasks.table[is_game, ID], rewards[is_game])

    def _play_round(self) -> None:
        self.alice.learn()
        tasks = self.teacher.ask(self._round_size)
        games = np.flatnonzero(tasks.player == ALICE)
        tasks.table[:, PLAYER] = 0
        notes, unplayed = np.zeros((len(tasks), 2), np.int64), np.zeros(len(tasks), bool)
        rows = np.arange(len(games))
        firsts, lasts, notes[games, ALICE_STEPS], stopped = self._let_alice_play(rows, tasks[games])
        notes[games, TOUCHED] = self.arena.touched(rows)
        states = np.zeros((len(tasks), 2, firsts.shape[1]), firsts.dtype)
        states[games] = np.stack(
            (firsts, lasts) if self.teacher.mode == "repeat" else (lasts, firsts), axis=1
        )

        # Bob needs no step if he starts on his goal, and gets none if Alice never stopped. Both earn 0.
        won = stopped & self.arena.already_won(states[games, 0], states[games, 1])
        unplayed[games] = won | ~stopped
        if unplayed.any():
            signals = game_signals(notes[unplayed], np.zeros(np.count_nonzero(unplayed)))
            self.tell(tasks[unplayed], won[unplayed[games]].astype(float), signals)
        self._note_round(notes[games], bool(unplayed.all()))

        kept, old = ~unplayed, slice(self._next, None)
        self._table = np.concatenate([self._table[old], tasks.table[kept]])
        self._notes = np.concatenate([self._notes[old], notes[kept]])
        self._states = np.concatenate(
            [states[:0] if self._states is None else self._states[old], states[kept]]
        )
        self._next = 0

    def _let_alice_play(self, rows: np.ndarray, tasks: Tasks) -> tuple[np.ndarray, ...]:
        """Her first and last states, her steps (STOP included), and whether she stopped in time."""
        arena, games = self.arena, tasks.table[:, ID]
        arena.reset(rows, tasks)
        firsts = arena.openings(rows)
        steps = np.zeros(len(rows), np.int64)
        arena.pose(rows, firsts, firsts, steps)  # she sees where she began
        self.alice.prepare()
        playing = rows
        for step in range(1, arena.max_steps + 1):
            if not len(playing):
                break
            steps[playing] = step
            goes_on, actions = self.alice.act(games.take(playing), select_rows(arena.observations, playing))
            playing = playing[goes_on]
            if len(playing):
                _, terminated, truncated, _ = arena.step(playing, actions)
                playing = playing[~(terminated | truncated)]  # the episode's end stands for her STOP
        return firsts, arena.save(rows), steps, steps < arena.max_steps

    def _note_round(self, notes: np.ndarray, empty: bool) -> None:
        steps = int(notes[:, ALICE_STEPS].sum())
        self.teacher.extra_steps += steps
        self._unbilled += steps
        self._bill()
        self.history.add(notes[:, ALICE_STEPS], notes[:, TOUCHED], self.teacher.metrics())
        self._empty_games = self._empty_games + len(notes) if empty else 0
        if self._empty_games > MAX_EMPTY_GAMES:
            raise CurrlError(
                f"In {MAX_EMPTY_GAMES:,} games in a row Alice left Bob nothing to do. Check that same_state "
                "tells states apart, or raise target_share above 0."
            )


def game_signals(notes: np.ndarray, bob_steps: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "alice_steps": notes[:, ALICE_STEPS],
        "bob_steps": bob_steps,
        "objects_touched": notes[:, TOUCHED],
    }
