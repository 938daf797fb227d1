import errno
import json

import numpy as np
import pytest
import torch

from currl import CurrlError
from currl.storage import Checkpoints, DamagedFile, read_state, write_state


def test_a_state_comes_back_with_its_types(tmp_path):
    state = {
        "plain": [None, True, 2**100, -0.1, float("inf"), "é", b"\x00\xff", {1, 2}, (1, (2, [3]))],
        "keys": {0: "int", "0": "text", (1, 2): "tuple", "dict": {"array": 0}},
        "scalar": np.float32(0.1),
        "array": np.arange(6, dtype=np.uint8).reshape(2, 3),
        "objects": np.array([[{"a": 1}, None]]),
        "tensors": [
            torch.tensor([1.5], dtype=torch.bfloat16),
            torch.tensor(3),
            torch.ones(2, requires_grad=True),
        ],
    }
    write_state(tmp_path / "state.npz", state)
    assert repr(read_state(tmp_path / "state.npz")) == repr(state).replace(", requires_grad=True", "")


def test_an_object_is_refused_and_the_old_file_stays(tmp_path):
    write_state(tmp_path / "state.npz", {"value": 1})
    with pytest.raises(CurrlError, match="holds a function"):
        write_state(tmp_path / "state.npz", {"value": lambda: 0})
    assert read_state(tmp_path / "state.npz") == {"value": 1}


def test_reading_never_unpickles(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    description = json.dumps({"format": 1, "state": {"array": 0}}).encode()
    np.savez(tmp_path / "state.npz", np.array([Trap()]), description=np.frombuffer(description, np.uint8))
    with pytest.raises(DamagedFile):
        read_state(tmp_path / "state.npz")
    assert not (tmp_path / "sprung").exists()


def test_a_newer_format_is_named_and_not_taken_for_damage(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(1, {})
    description = np.frombuffer(json.dumps({"format": 99, "state": None}).encode(), np.uint8)
    np.savez(checkpoints.save(2, {}), description=description)
    with pytest.raises(CurrlError, match=r"format 99.*Upgrade"):
        checkpoints.load()


@pytest.mark.parametrize("damage", ["empty", "cut short", "flipped byte", "zeroed"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, damage):
    checkpoints = Checkpoints(tmp_path)
    for steps in (10, 20, 30):
        path = checkpoints.save(steps, {"weights": np.full(1000, steps)})
    whole = path.read_bytes()
    changed = {
        "empty": b"",
        "cut short": whole[:-30],
        "flipped byte": whole[:4000] + bytes([whole[4000] ^ 1]) + whole[4001:],
        "zeroed": bytes(len(whole)),
    }
    path.write_bytes(changed[damage])

    state, note = checkpoints.load()
    assert state["weights"][0] == 20
    assert "damaged" in note and "step 20" in note
    checkpoints.save(25, {})
    assert [path.stem[-2:] for path in checkpoints.paths()] == ["20", "25"]


def test_a_full_disk_leaves_the_checkpoints_as_they_were(tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path)
    kept = [checkpoints.save(steps, {"steps": steps}) for steps in (1, 2)]

    def fill_up(file, *_, **__):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_up)
    with pytest.raises(OSError):
        checkpoints.save(3, {})
    assert sorted(tmp_path.iterdir()) == kept


def test_a_new_run_cannot_push_out_a_longer_runs_checkpoints(tmp_path):
    Checkpoints(tmp_path).save(1000, {})
    with pytest.raises(CurrlError, match="further on"):
        Checkpoints(tmp_path).save(10, {})
