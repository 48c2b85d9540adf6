"""A model on disk: `model.onnx`, `model.safetensors` and `card.json`. None of them is a pickle."""

import hashlib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from masthead_shared.errors import MastheadError

CARD_FILENAME, ONNX_FILENAME, WEIGHTS_FILENAME = "card.json", "model.onnx", "model.safetensors"

DataSplit = Literal[
    "trained on", "held out by flight", "held out at random", "held out as given", "simulated"
]
"""How the data that a score was measured on relates to the training data."""


class ModelScore(BaseModel):
    metric: str
    value: float
    data: str
    footage: DataSplit


class ModelCard(BaseModel):
    format_version: Literal[1] = 1
    kind: Literal["vae", "detector", "classifier", "segmenter"]
    classes: list[str] = []
    architecture: dict[str, Any]
    """Parameters that the model's service needs to rebuild the torch module and prepare its input."""
    data: list[str]
    """The training datasets, with attribution."""
    licence: str
    scores: list[ModelScore] = []


class ModelDirectory:
    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        try:
            self.card = ModelCard.model_validate_json((path / CARD_FILENAME).read_text(encoding="utf-8-sig"))
            self.onnx = (path / ONNX_FILENAME).read_bytes()
        except OSError as error:
            raise MastheadError(
                f"{error.filename}: {error.strerror}. Specify a complete model directory."
            ) from error
        except (ValidationError, UnicodeError) as error:
            raise MastheadError(
                f"{path / CARD_FILENAME}: invalid or unsupported model card. Export the model again."
            ) from error
        if self.card.kind != kind:
            raise MastheadError(f"{path}: contains a {self.card.kind}. Specify a {kind} directory.")
        self.digest = hashlib.sha256(self.onnx).hexdigest()


def write_card(directory: Path, card: ModelCard) -> None:
    (directory / CARD_FILENAME).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def check_directory_empty(directory: Path, resolution: str = "Specify a new directory.") -> None:
    if directory.is_file() or any(directory.glob("*")):
        raise MastheadError(f"{directory}: already exists and is not an empty directory. {resolution}")
