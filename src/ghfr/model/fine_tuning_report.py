"""What a model records of its fine-tuning."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self


class ValidationMetrics(NamedTuple):
    """The accuracy of the network channel alone on held-out subjects.

    Attributes:
        rank_1: The rank-1 identification rate, from 0 to 1.
        rank_10: The rank-10 identification rate.
        lead: The mean z-score of the mated score among the non-mated scores.
    """

    rank_1: float
    rank_10: float
    lead: float

    def __str__(self) -> str:
        return f"rank 1 {self.rank_1:.1%}, rank 10 {self.rank_10:.1%}, lead {self.lead:.2f}"

    def info(self) -> dict[str, float]:
        """Return the metrics as `ghfr info --json` prints them."""
        return {"rank_1": self.rank_1, "rank_10": self.rank_10, "lead": self.lead}


@dataclass(frozen=True)
class FineTuningReport:
    """The result of fine-tuning.

    Attributes:
        subjects: The subjects whose images changed the weights, or none if the pretrained weights were kept.
            An erased subject's name is replaced by "".
        sha256: The checksums of those images, by which erasure recognizes a subject under another name.
        steps: The number of training steps.
        seed: The random seed.
        held_out: The number of validation subjects.
        among: The number of subjects in the validation gallery.
        before: The validation metrics with the pretrained weights.
        after: The validation metrics with the fine-tuned weights.
    """

    subjects: tuple[str, ...]
    sha256: tuple[str, ...]
    steps: int
    seed: int
    held_out: int
    among: int
    before: ValidationMetrics
    after: ValidationMetrics

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Return the report that `to_json` converted to `stored`."""
        return cls(
            subjects=tuple(stored["subjects"]),
            sha256=tuple(stored["sha256"]),
            steps=stored["steps"],
            seed=stored["seed"],
            held_out=stored["held_out"],
            among=stored["among"],
            before=ValidationMetrics(*stored["before"]),
            after=ValidationMetrics(*stored["after"]),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the report as a model file's header stores it."""
        return {
            "subjects": self.subjects,
            "sha256": self.sha256,
            "steps": self.steps,
            "seed": self.seed,
            "held_out": self.held_out,
            "among": self.among,
            "before": [self.before.rank_1, self.before.rank_10, self.before.lead],
            "after": [self.after.rank_1, self.after.rank_10, self.after.lead],
        }

    def info(self) -> dict[str, Any]:
        """Return the report as `ghfr info --json` prints it."""
        return {
            "kept": bool(self.subjects),
            "steps": self.steps,
            "seed": self.seed,
            "held_out": self.held_out,
            "among": self.among,
            "before": self.before.info(),
            "after": self.after.info(),
            "people": len(self.subjects),
            "subjects": [*filter(None, self.subjects)],
        }
