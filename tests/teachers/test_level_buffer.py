import numpy as np

import currl
from currl.teachers import ranking
from currl.teachers.level_buffer import LevelBuffer

SPACE = currl.TaskSpace(x=currl.Int(0, 11), y=currl.Int(0, 11))


def test_the_tree_ranks_as_sorting_does():
    rng, tree, priorities, held = np.random.default_rng(0), ranking.new_tree(60), np.zeros(60), set()
    for slot in rng.integers(60, size=600).tolist():
        if slot in held:
            ranking.remove(tree, priorities, slot)
        else:
            priorities[slot] = rng.integers(8)  # with many ties
            ranking.insert(tree, priorities, slot)
        held ^= {slot}
        expected = sorted(held, key=lambda each: (-priorities[each], each))
        assert [ranking.slot_at(tree, rank) for rank in range(len(held))] == expected


def test_it_holds_what_a_dict_would_and_goes_on_alike_after_loading():
    rng, buffer, expected = np.random.default_rng(0), LevelBuffer(2, 50, 1.0, 0.5), {}
    for _ in range(40):
        tasks, priorities = SPACE.sample(20, rng), rng.random(20)
        buffer.offer(tasks, priorities, np.zeros(20))
        buffer.replay(SPACE.sample(5, rng), 0.5, rng)
        for level, priority in zip(map(tuple, tasks.codes), priorities, strict=True):
            expected[level] = priority
            if len(expected) > 50:
                del expected[min(expected, key=expected.get)]
    assert dict(zip(map(tuple, buffer.codes), buffer.priorities, strict=True)) == expected

    loaded = LevelBuffer(2, 50, 1.0, 0.5)
    loaded.load_state_dict(buffer.state_dict())
    drawn = SPACE.sample(200, 1), SPACE.sample(200, 1)
    for each, tasks in zip((buffer, loaded), drawn, strict=True):
        each.replay(tasks, 0.3, np.random.default_rng(2))
    assert np.array_equal(drawn[0].codes, drawn[1].codes)


def test_replay_draws_from_the_generator_that_it_is_given():
    buffer, rng, twin = LevelBuffer(2, 50, 1.0, 0.5), np.random.default_rng(0), np.random.default_rng(0)
    assert not buffer.replay(SPACE.sample(7, 0), 1, rng).any()  # an empty buffer has nothing to replay
    assert rng.random() == twin.random(8)[-1]
