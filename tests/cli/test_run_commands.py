import json
import signal
import subprocess
import sys

import pytest
from small_runs import (
    assert_same_state,
    checkpoint_steps,
    final_state,
    scalars,
    small_config,
    start_command,
    wait_until,
)

import currl
from currl.cli import main


def test_train_eval_resume_and_report(tmp_path, capsys):
    config, out = str(small_config(tmp_path)), str(tmp_path / "my run")
    assert (
        main(
            [
                "train",
                config,
                "--teacher",
                "mix",
                "--seed",
                "2",
                "--steps",
                "1024",
                "--set",
                "gamma=0.5",
                "--out",
                out,
            ]
        )
        == 0
    )
    assert f"tensorboard --logdir '{out}'" in capsys.readouterr().out
    stored = json.loads((tmp_path / "my run" / "config.json").read_text())["config"]
    assert (stored["teacher"], stored["seed"], stored["learner_options"]["gamma"]) == ("mix", 2, 0.5)

    assert main(["resume", out, "--steps", "2048"]) == main(["report", out]) == 0
    capsys.readouterr()
    assert main(["eval", out, "--json"]) == 0
    result = json.loads((tmp_path / "my run" / "result.json").read_text())
    assert json.loads(capsys.readouterr().out)["score"] == result["score"] and result["steps"] == 2048

    (tmp_path / "tasks.json").write_text('[{"size": 5}, {"dark": true}]', "utf-8-sig")
    assert main(["eval", out, "--tasks", str(tmp_path / "tasks.json"), "--episodes", "17"]) == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines() if " to " in line] == [
        "17",
        "17",
        "34",
    ]


def test_list_names_everything(capsys):
    assert main(["list"]) == 0
    assert {*currl.teacher_names(), "key-door-light", "dqn", "exemplars"} <= set(
        capsys.readouterr().out.split()
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train key-door-lite", "Did you mean 'key-door-light'"),
        ("train key-door-light --teacher atuo", "Did you mean 'auto'"),
        ("train key-door-light --steps 0", "steps = 0"),
        ("train key-door-light --set teacher.brevity=1,2", "currl compare"),
        ("compare key-door-light --teachers auto,unifrom", "Did you mean 'uniform'"),
        ("compare key-door-light --seeds 0", "seeds must be between 1"),
        ("resume nowhere", "There is no folder nowhere"),
        ("eval nowhere", "There is no folder nowhere"),
        ("report nowhere", "There is no folder nowhere"),
        ("reproduce exemplar", "Did you mean 'exemplars'"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(command, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_the_command_starts_without_the_heavy_libraries():
    code = "import sys, currl.cli; print({'torch', 'numba', 'ray', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_ctrl_c_saves_kill_loses_nothing_and_a_second_process_is_refused(tmp_path):
    """Faults elsewhere: Ctrl-C exits with 0, and a run resumed in a new process diverges."""
    config, out = small_config(tmp_path), tmp_path / "run"
    arguments = ["--steps", 150_000, "--set", "checkpoint_every_seconds=0.05"]
    process = start_command("train", config, *arguments, "--out", out)
    wait_until(lambda: max(checkpoint_steps(out), default=0) > 0, process)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(currl.CurrlError, match="Another process is using"):
        currl.resume(out)
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    error = process.communicate()[1]
    saved_at = checkpoint_steps(out)[-1]
    assert process.returncode == 130 and f"Saved at step {saved_at:,}" in error and "Traceback" not in error

    process = start_command("resume", out)
    wait_until(lambda: checkpoint_steps(out)[-1] > saved_at, process)
    process.kill()
    assert f"Continuing from the checkpoint at step {saved_at:,}" in process.communicate()[1]
    assert not (out / "result.json").exists()

    currl.resume(out)
    whole = currl.train(config, steps=150_000, out=tmp_path / "whole").folder
    assert_same_state(final_state(out), final_state(whole))
    assert scalars(out, "target/score") == scalars(whole, "target/score")


def test_interrupting_a_comparison_saves_its_workers_runs(tmp_path):
    out = tmp_path / "out"
    arguments = ["--seeds", 1, "--steps", 150_000, "--workers", 2, "--set", "checkpoint_every_seconds=1000"]
    process = start_command("compare", small_config(tmp_path), *arguments, "--out", out)
    runs = [out / teacher / "seed-0" for teacher in ("auto", "uniform")]
    wait_until(lambda: any(checkpoint_steps(run) for run in runs), process)
    process.send_signal(signal.SIGINT)
    error = process.communicate()[1]
    assert process.returncode == 130 and f"currl resume {out}" in error and "Traceback" not in error
    assert any(len(checkpoint_steps(run)) == 2 for run in runs)
    assert currl.resume(out, workers=1).summary["unfinished_runs"] == 0
