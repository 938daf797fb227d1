import numpy as np

from currl.teachers.in_order import InOrder


def test_any_order_of_arrival_comes_out_in_order():
    rng = np.random.default_rng(0)
    for _ in range(20):
        order, due, arrived = InOrder(), [], set()
        for task_id in rng.permutation(30).tolist():
            due += order.add([task_id], [task_id if task_id % 5 else None], issued=30, patience=99)
            arrived.add(task_id)
            assert order.gaps == sum(i not in arrived and i + 1 in arrived for i in range(30))
        assert due == [task_id for task_id in range(30) if task_id % 5]


def test_a_gap_is_given_up_and_its_late_score_still_counts():
    order = InOrder()
    due = [order.add([task_id], [task_id], issued=9, patience=3) for task_id in (4, 3, 5, 0, 6, -1)]
    assert due == [[], [], [3, 4, 5], [0], [6], [-1]]
