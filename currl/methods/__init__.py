"""Methods join a teacher with its players and wrappers; problems and their training are built on them."""

from typing import TYPE_CHECKING

from currl.registry import Registry

if TYPE_CHECKING:
    from currl.methods.method import Method

#: The teachers that need more than `ask` and `tell`, by the teacher's name. All others use `Method` itself.
METHODS: "Registry[type[Method]]" = Registry(
    "method",
    "currl.methods",
    {
        "self-play": "currl.methods.self_play.method:SelfPlayMethod",
        "progressive": "currl.methods.progressive:ProgressiveMethod",
        "progress-compress": "currl.methods.progressive:ProgressCompressMethod",
        "diayn": "currl.methods.skills.method:SkillMethod",
        "carml": "currl.methods.skills.method:CarmlMethod",
        "accel": "currl.methods.accel:AccelMethod",
        "paired": "currl.methods.paired:PairedMethod",
        "reverse": "currl.methods.reverse:ReverseMethod",
    },
)
