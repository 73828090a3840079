"""The algorithms, as settings for `rltrace.core.job.Job`."""

from rltrace.algorithms.backward import TD, Sarsa, TrueOnlineSarsa, TrueOnlineTD
from rltrace.algorithms.forward import (
    NStepSarsa,
    NStepTD,
    OfflineLambdaReturn,
    TruncatedLambdaReturn,
)
from rltrace.algorithms.online_return import OnlineLambdaReturn
from rltrace.algorithms.stream_ac import StreamAC

__all__ = [
    "TD",
    "NStepSarsa",
    "NStepTD",
    "OfflineLambdaReturn",
    "OnlineLambdaReturn",
    "Sarsa",
    "StreamAC",
    "TrueOnlineSarsa",
    "TrueOnlineTD",
    "TruncatedLambdaReturn",
]
