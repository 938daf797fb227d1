"""The teachers, one file a method, and their registry."""

from typing import Any

from currl.errors import CurrlError, check_options
from currl.registry import Registry
from currl.tasks import TaskSpace
from currl.teacher import Teacher, UnsupportedSpace

TEACHERS: Registry[type[Teacher]] = Registry(
    "teacher",
    "currl.teachers",
    {
        "auto": "currl.teachers.auto:Auto",
        "uniform": "currl.teachers.baselines:Uniform",
        "target": "currl.teachers.baselines:Target",
        "staged": "currl.teachers.staged:Staged",
        "progressive": "currl.teachers.progressive:Progressive",
        "progress-compress": "currl.teachers.progressive:Progressive",
        "naive": "currl.teachers.zaremba:Naive",
        "mix": "currl.teachers.zaremba:Mix",
        "combined": "currl.teachers.zaremba:Combined",
        "tscl-online": "currl.teachers.tscl:TsclOnline",
        "tscl-naive": "currl.teachers.tscl:TsclNaive",
        "tscl-window": "currl.teachers.tscl:TsclWindow",
        "tscl-sampling": "currl.teachers.tscl:TsclSampling",
        "exp3s": "currl.teachers.exp3s:Exp3S",
        "learnability": "currl.teachers.learnability:Learnability",
        "self-play": "currl.teachers.self_play:SelfPlay",
        "easy-to-hard": "currl.teachers.easy_to_hard:EasyToHard",
        "self-paced": "currl.teachers.self_paced:SelfPaced",
        "self-paced-soft": "currl.teachers.self_paced:SelfPacedSoft",
        "self-paced-diverse": "currl.teachers.self_paced:SelfPacedDiverse",
        "greedy": "currl.teachers.exemplars:Greedy",
        "top-error": "currl.teachers.exemplars:TopError",
        "random-exemplars": "currl.teachers.exemplars:RandomExemplars",
        "diayn": "currl.teachers.skills:Diayn",
        "carml": "currl.teachers.skills:Carml",
        "goal-gan": "currl.teachers.goal_gan:GoalGan",
        "reverse": "currl.teachers.reverse:Reverse",
        "alp-gmm": "currl.teachers.alp_gmm:AlpGmm",
        "adr": "currl.teachers.adr:Adr",
        "plr": "currl.teachers.level_replay:Plr",
        "robust-plr": "currl.teachers.level_replay:RobustPlr",
        "accel": "currl.teachers.level_replay:Accel",
        "sfl": "currl.teachers.sfl:Sfl",
        "paired": "currl.teachers.paired:Paired",
        "genetic": "currl.teachers.genetic:Genetic",
    },
)


def register_teacher(name: str, teacher: type[Teacher] | str) -> None:
    """Make a `Teacher` subclass, or its "module:Class" path, available under `name`."""
    if not isinstance(teacher, str) and not (isinstance(teacher, type) and issubclass(teacher, Teacher)):
        raise CurrlError(f"register_teacher takes a subclass of currl.Teacher, not {teacher!r}.")
    TEACHERS.register(name, teacher)


def teacher_names(space: TaskSpace | None = None) -> list[str]:
    """The registered teachers, or those of them that can serve `space`."""
    return [name for name in TEACHERS.names() if space is None or _serves(name, space)]


def _serves(name: str, space: TaskSpace) -> bool:
    try:
        return not TEACHERS[name].cannot_serve(space)
    except CurrlError:  # another package's teacher that does not load
        return False


def make_teacher(name: str, space: TaskSpace, seed: int | None = None, **options: Any) -> Teacher:
    """Build a registered teacher. Every teacher takes `target=`, the tasks that matter."""
    teacher_class = TEACHERS[name]
    check_options(name, teacher_class, options)
    try:
        return teacher_class(space, seed=seed, **options)
    except UnsupportedSpace as error:
        raise UnsupportedSpace(f"{error} Teachers that can: {', '.join(teacher_names(space))}.") from None


def __getattr__(name: str) -> type[Teacher]:
    """The classes by name, such as `currl.teachers.Staged`, imported on first use."""
    for registered in TEACHERS.names() if name[:1].isupper() else ():
        if registered.replace("-", "") == name.lower():
            return TEACHERS[registered]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
