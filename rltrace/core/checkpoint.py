"""The checkpoint file: tensors and plain data, with a format number."""

import pickle
from pathlib import Path

import torch

from rltrace.core.errors import UserError
from rltrace.core.folder import replacing
from rltrace.core.job import Algorithm

FORMAT = 1


def save(path: Path, algorithm: Algorithm) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        torch.save({"format": FORMAT, "state": algorithm.state_dict()}, file)


def load(path: Path, algorithm: Algorithm) -> None:
    """Copy the saved state into `algorithm`, in place. No code in the file is run."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        found, state = saved["format"], saved["state"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        raise UserError(f"{path} is damaged. Restore it, or start again in a new out.") from None
    if found != FORMAT:
        raise UserError(f"{path} has format {found}, and this is {FORMAT}. Upgrade tracewm.")
    try:
        algorithm.load_state_dict(state)
    except RuntimeError as error:
        cause = str(error).splitlines()[:2][-1].strip()
        raise UserError(f"{path} does not fit the config.yaml beside it: {cause}") from None
