"""DINOv2-small (Oquab and others, 2023): the classifier's backbone, and the surface masks' teacher."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

HUB_NAME = "facebook/dinov2-small"
CREDIT = f"Pretrained weights: {HUB_NAME} (Meta AI; Apache-2.0)"
PATCH_PX = 14
CHANNEL_COUNT = 384
BLOCK_COUNT = 12

_HEAD_COUNT = 6
_PRETRAINED_GRID_SIDE = 37
_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class TransformerBlock(nn.Module):
    """A pre-norm block with LayerScale."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(CHANNEL_COUNT, eps=1e-6)
        self.query_key_value = nn.Linear(CHANNEL_COUNT, 3 * CHANNEL_COUNT)
        self.attention_output = nn.Linear(CHANNEL_COUNT, CHANNEL_COUNT)
        self.attention_scale = nn.Parameter(torch.ones(CHANNEL_COUNT))
        self.mlp_norm = nn.LayerNorm(CHANNEL_COUNT, eps=1e-6)
        self.mlp_hidden = nn.Linear(CHANNEL_COUNT, 4 * CHANNEL_COUNT)
        self.mlp_output = nn.Linear(4 * CHANNEL_COUNT, CHANNEL_COUNT)
        self.mlp_scale = nn.Parameter(torch.ones(CHANNEL_COUNT))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        token_count = int(tokens.shape[1])
        projected = self.query_key_value(self.attention_norm(tokens))
        heads = projected.reshape(-1, token_count, 3, _HEAD_COUNT, CHANNEL_COUNT // _HEAD_COUNT)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(query, key, value)
        attended = attended.transpose(1, 2).reshape(-1, token_count, CHANNEL_COUNT)
        tokens = tokens + self.attention_scale * self.attention_output(attended)
        hidden = functional.gelu(self.mlp_hidden(self.mlp_norm(tokens)))
        result: torch.Tensor = tokens + self.mlp_scale * self.mlp_output(hidden)
        return result


class Dinov2(nn.Module):
    """Maps uint8 RGB (batch, height, width, 3) to normalized tokens: the class token, then the patches."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, grid_shape: tuple[int, int], block_count: int = BLOCK_COUNT) -> None:
        """`grid_shape` is the input's (rows, columns) in patches. Blocks after `block_count` are omitted."""
        super().__init__()
        self._grid_shape = grid_shape
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN), persistent=False)
        self.register_buffer("std", torch.tensor(_IMAGENET_STD), persistent=False)
        self.patch_embedding = nn.Linear(3 * PATCH_PX**2, CHANNEL_COUNT)
        self.class_token = nn.Parameter(torch.zeros(1, 1, CHANNEL_COUNT))
        self.positions = nn.Parameter(torch.zeros(1, grid_shape[0] * grid_shape[1], CHANNEL_COUNT))
        self.blocks = nn.Sequential(*(TransformerBlock() for _ in range(block_count)))
        self.norm = nn.LayerNorm(CHANNEL_COUNT, eps=1e-6)

    def forward(
        self, pixels: torch.Tensor, block_numbers: Sequence[int] = (BLOCK_COUNT,)
    ) -> list[torch.Tensor]:
        """Returns the tokens after each of `block_numbers`, which count from 1."""
        rows, columns = self._grid_shape
        normalized = (pixels.float() - self.mean) / self.std
        patches = normalized.reshape(-1, rows, PATCH_PX, columns, PATCH_PX * 3).transpose(2, 3)
        tokens = self.patch_embedding(patches.reshape(-1, rows * columns, 3 * PATCH_PX**2)) + self.positions
        tokens = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)
        outputs = []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number in block_numbers:
                outputs.append(self.norm(tokens))
        return outputs

    def load_pretrained(self, file: Path) -> None:
        """Loads the `model.safetensors` of `HUB_NAME`, with its position embeddings resampled to the grid."""
        source = {name: value.float() for name, value in load_file(file).items()}
        positions = source["embeddings.position_embeddings"]
        grid = positions[:, 1:].reshape(1, _PRETRAINED_GRID_SIDE, -1, CHANNEL_COUNT).permute(0, 3, 1, 2)
        grid = functional.interpolate(grid, self._grid_shape, mode="bicubic")
        projection = "embeddings.patch_embeddings.projection"
        state = {
            "patch_embedding.weight": source[f"{projection}.weight"].permute(0, 2, 3, 1).flatten(1),
            "patch_embedding.bias": source[f"{projection}.bias"],
            "class_token": source["embeddings.cls_token"] + positions[:, :1],
            "positions": grid.flatten(2).transpose(1, 2),
            "norm.weight": source["layernorm.weight"],
            "norm.bias": source["layernorm.bias"],
        }
        layers = {
            "attention_norm": ["norm1"],
            "query_key_value": [f"attention.attention.{name}" for name in ("query", "key", "value")],
            "attention_output": ["attention.output.dense"],
            "mlp_norm": ["norm2"],
            "mlp_hidden": ["mlp.fc1"],
            "mlp_output": ["mlp.fc2"],
        }
        for index in range(len(self.blocks)):
            prefix = f"encoder.layer.{index}"
            state[f"blocks.{index}.attention_scale"] = source[f"{prefix}.layer_scale1.lambda1"]
            state[f"blocks.{index}.mlp_scale"] = source[f"{prefix}.layer_scale2.lambda1"]
            for name, parts in layers.items():
                for kind in ("weight", "bias"):
                    tensors = [source[f"{prefix}.{part}.{kind}"] for part in parts]
                    state[f"blocks.{index}.{name}.{kind}"] = torch.cat(tensors)
        self.load_state_dict(state)
