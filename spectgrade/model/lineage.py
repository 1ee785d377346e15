"""What `adapt` did to a model, as its manifest and card record it."""

from pydantic import BaseModel, ConfigDict


class Results(BaseModel):
    """On the scans that a model was adapted with. None where those cannot tell."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    amae: float | None = None
    normals_called_normal: float | None = None
    abnormals_found: float | None = None
    coverage: float | None = None
    review: float


class Step(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    parent: str
    """Its fingerprint."""
    site: str
    scale: tuple[str, ...]
    scans_per_grade: list[int]
    unlabelled: int = 0
    simulated: bool
    data_fingerprint: str
    fitted: list[str]
    before: Results
    after: Results
    """Cross-validated by patient."""

    @property
    def scans(self) -> int:
        return sum(self.scans_per_grade) + self.unlabelled
