"""Training checkpoints: the weights and the optimizer state in one safetensors file."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from masthead_encoder.training.settings import VaeTrainingSettings
from masthead_shared.errors import MastheadError

CHECKPOINT_NAME = "checkpoint.safetensors"
_FORMAT_VERSION = "1"


def save_checkpoint(
    path: Path, vae: nn.Module, optimizer: Optimizer, settings: VaeTrainingSettings, step: int
) -> None:
    tensors = {f"weights/{name}": value for name, value in vae.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in moments.items()}
    temporary_path = path.with_suffix(".part")
    save_file(tensors, temporary_path, _build_metadata(settings) | {"done": str(step)})
    temporary_path.replace(path)


def load_checkpoint(path: Path, vae: nn.Module, optimizer: Optimizer, settings: VaeTrainingSettings) -> int:
    """Restore `vae` and `optimizer`, and return the number of completed steps."""
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            for key in file.keys():  # noqa: SIM118 (it is not a dictionary)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key)
    except SafetensorError as error:
        raise MastheadError(f"{path}: the checkpoint is damaged. Delete it and start again.") from error
    if not _build_metadata(settings).items() <= metadata.items():
        raise MastheadError(f"{path}: was made with {metadata.get('recipe')}. Resume with those settings.")
    vae.load_state_dict(groups.pop("weights"))
    moments = {int(index): values for index, values in groups.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return int(metadata["done"])


def _build_metadata(settings: VaeTrainingSettings) -> dict[str, str]:
    recipe = settings.model_dump_json(include={"architecture", "steps", "max_tiles", "seed"})
    return {"format_version": _FORMAT_VERSION, "recipe": recipe}
