import gzip
import json
import sys

import numpy as np
import pytest

import currl
from currl.experiments.reproductions import _task_sets as task_sets
from currl.supervised import datasets


def write_lines(path, records):
    path.write_bytes(gzip.compress("".join(json.dumps(each) + "\n" for each in records).encode()))


def test_each_missing_thing_has_its_own_message(tmp_path, monkeypatch):
    for folder, message in (
        (None, "--data DIR"),
        (tmp_path / "x", "no data folder"),
        (tmp_path, "lacks 20news"),
    ):
        with pytest.raises(currl.CurrlError, match=message):
            datasets.load_newsgroups(folder)
    monkeypatch.setitem(sys.modules, "mlxtend", None)
    with pytest.raises(currl.CurrlError, match=r"currl\[mnist\]"):
        datasets.load_mnist()


def test_damaged_files_are_named(tmp_path):
    write_lines(tmp_path / "20newsgroups.jsonl.gz", [{"text": "a"}])
    (tmp_path / "reuters21578.jsonl.gz").write_text("not compressed")
    np.savez(tmp_path / "cifar10_subset.npz", x_train=np.zeros((2, 3, 32, 32), np.uint8), y_train=[0, 1])
    for load in (task_sets.newsgroups, task_sets.reuters, task_sets.cifar10):
        with pytest.raises(currl.CurrlError, match="Cannot read"):
            load(tmp_path)


def test_a_story_with_two_of_the_topics_is_left_out(tmp_path):
    topics = [["grain", "wheat"], ["grain", "ship"], [], ["interest"]]
    stories = [{"title": "price", "text": "rose", "topics": each, "modapte": "train"} for each in topics]
    write_lines(tmp_path / "reuters21578.jsonl.gz", stories)
    assert task_sets.reuters(tmp_path).classes.tolist() == [0, 3]


def test_a_draw_flips_training_labels_only_and_shares_no_rows():
    rows = np.arange(400)
    train, test, new = task_sets.TaskSet(rows, rows % 8).draw(0.4, seed=0, train=10, test=20)
    assert len({*train.x, *test.x, *new.x}) == 60 + 120 + 40
    assert [np.mean(each.y != 1 - 2 * (each.x % 2)) for each in (train, test, new)] == [0.4, 0, 0]
    assert set(train.tasks) == set(test.tasks) == {0, 1, 2}
    assert set(new.tasks) == {3}
