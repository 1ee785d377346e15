"""The base of all that model.json holds, whose keys are older than some of today's names."""

from pydantic import BaseModel, ConfigDict

_STORED_KEYS = {
    "class_priors": "shares",
    "conformal_thresholds": "floors",
    "cut_points": "places",
    "gain_invariant": "level_blind",
    "harmonised_calibration": "levelled_calibration",
    "inverse_temperature": "sharpness",
    "training_range": "familiar",
}


class Stored(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: _STORED_KEYS.get(name, name),
        populate_by_name=True,
    )
