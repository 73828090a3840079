"""What became of a sweep's job: `job.json` in its folder."""

from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from rltrace.core.errors import UserError
from rltrace.core.folder import RunFolder, replacing


class Outcome(BaseModel):
    keys: dict[str, str]  # the swept ones, as typed
    launch: str  # which call of the sweep's command wrote this
    status: Literal["running", "finished", "failed", "stopped", "killed"] = "running"
    cause: str = ""
    metric: str = ""
    score: float | None = None  # the best setting's mean

    def save(self, folder: RunFolder) -> None:
        with replacing(folder.outcome) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        try:
            outcome = cls.model_validate_json(folder.outcome.read_bytes())
        except ValidationError:
            raise UserError(f"{folder.outcome} is damaged. Repeat the sweep's command.") from None
        if outcome.status == "running" and not folder.is_live():
            outcome.status, outcome.cause = "killed", "Its process ended without a word."
        return outcome
