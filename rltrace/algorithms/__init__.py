"""The algorithms, as settings for `rltrace.core.job.Job`."""

from rltrace.algorithms.backward import TD, EmphaticTD, Sarsa, TrueOnlineSarsa, TrueOnlineTD
from rltrace.algorithms.forward import (
    NStepSarsa,
    NStepTD,
    OfflineLambdaReturn,
    TruncatedLambdaReturn,
)
from rltrace.algorithms.gradient import GTD
from rltrace.algorithms.off_policy import ExpectedSarsa, TreeBackup, WatkinsQ
from rltrace.algorithms.online_return import OnlineLambdaReturn
from rltrace.algorithms.qrc import QRC
from rltrace.algorithms.stream_ac import StreamAC
from rltrace.algorithms.stream_values import StreamQ, StreamSarsa, StreamTD

__all__ = [
    "GTD",
    "QRC",
    "TD",
    "EmphaticTD",
    "ExpectedSarsa",
    "NStepSarsa",
    "NStepTD",
    "OfflineLambdaReturn",
    "OnlineLambdaReturn",
    "Sarsa",
    "StreamAC",
    "StreamQ",
    "StreamSarsa",
    "StreamTD",
    "TreeBackup",
    "TrueOnlineSarsa",
    "TrueOnlineTD",
    "TruncatedLambdaReturn",
    "WatkinsQ",
]
