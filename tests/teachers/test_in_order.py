import numpy as np

from currl.teachers.in_order import InOrder


def test_any_order_of_arrival_comes_out_in_order():
    rng = np.random.default_rng(0)
    for _ in range(20):
        order, due, arrived = InOrder(), [], set()
        for task_id in rng.permutation(30).tolist():
            due += order.add(
                np.array([[task_id, task_id if task_id % 5 else np.nan]], float), issued=30, patience=99
            )
            arrived.add(task_id)
            assert order.gaps == sum(i not in arrived and i + 1 in arrived for i in range(30))
        assert due == [task_id for task_id in range(30) if task_id % 5]


def test_a_gap_is_given_up_and_its_late_score_still_counts():
    order = InOrder()
    due = [
        order.add(np.full((1, 2), float(task_id)), issued=9, patience=3) for task_id in (4, 3, 5, 0, 6, -1)
    ]
    assert due == [[], [], [3, 4, 5], [0], [6], [-1]]


def test_a_batch_is_sorted_a_repeat_passes_through_and_what_is_held_is_saved():
    order, resumed = InOrder(), InOrder()
    results = np.array([[4, np.nan], [3, 30], [1, 10], [3, 31], [0, 0], [6, 60]])
    assert order.add(results, issued=9, patience=99) == [0, 10, 31]
    state = order.state_dict()
    assert (state["ids"], state["scores"], state["gaps"]) == ([3, 4, 6], [30, None, 60], 2)
    resumed.load_state_dict(state | {"ids": [6, 3, 4], "scores": [60, 30, None]})  # stored in any order
    assert resumed.add(np.array([[5.0, 50], [2, 20]]), issued=9, patience=99) == [20, 30, 50, 60]
