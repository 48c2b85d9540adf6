"""Trains the crop classifier: an MLP on frozen DINOv2 features of boxes and detector candidates."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import nn
from torch.nn import functional

from masthead_detector.training import dinov2
from masthead_detector.training.batches import Batch, BatchLoader, collate_crops
from masthead_detector.training.crops import Location, Role, create_sampler
from masthead_detector.training.quantization import quantize_transformer
from masthead_detector.training.schedule import Progress, Schedule, compute_rate_factor
from masthead_detector.training.settings import ClassifierSettings
from masthead_detector.yolo import Yolo
from masthead_shared.models.crop_classifier import CLASSES, CONTEXT_FACTOR, INPUT_PX, MIN_OBJECT_PX
from masthead_shared.models.directory import ONNX_FILENAME, ModelCard, ModelDirectory
from masthead_shared.models.network import resolve_device
from masthead_shared.models.torch_network import load_weights, save_onnx_model

AMBIGUOUS = -1
_CROP_PX = 160
_FALSE_POSITIVE_SCORE = 0.15
_DETECTOR_STRIDE_PX = 8
_CANDIDATES_PER_SOURCE = 3
_MATCH_IOU, _NEAR_IOU = 0.3, 0.1
_OTHER, _BACKGROUND = CLASSES.index("other"), CLASSES.index("background")
_FEATURE_BLOCKS = (6, 8, 10)
"""The blocks whose outputs are the features. The last two of DINOv2's 12 add cost and no accuracy."""
_FEATURE_COUNT = 2 * len(_FEATURE_BLOCKS) * dinov2.CHANNEL_COUNT
_GRID_SIDE = INPUT_PX // dinov2.PATCH_PX
_HIDDEN_COUNT, _DROPOUT = 256, 0.3
_BOX_OFFSET_SCALE = 0.2
_CROPS_PER_BATCH, _EXAMPLES_PER_STEP = 16, 256
_WEIGHT_DECAY, _LABEL_SMOOTHING = 0.05, 0.02
_OBJECT_KEEP_RATE, _CANDIDATE_KEEP_RATE, _RANDOM_KEEP_RATE = 0.5, 0.8, 0.1
"""Features are the expensive part, so easy examples are subsampled: above all, random background."""


class Examples(NamedTuple):
    pixels: torch.Tensor
    labels: torch.Tensor
    """Indices into `CLASSES`."""
    box_offsets: torch.Tensor


class ClassifierNetwork(nn.Module):
    """Returns each crop's class logits and box offsets, as `CropClassifier` decodes them."""

    feature_mean: torch.Tensor
    feature_std: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = dinov2.Dinov2((_GRID_SIDE, _GRID_SIDE), max(_FEATURE_BLOCKS))
        self.register_buffer("feature_mean", torch.zeros(_FEATURE_COUNT))
        self.register_buffer("feature_std", torch.ones(_FEATURE_COUNT))
        self.head = nn.Sequential(
            nn.Dropout(_DROPOUT),
            nn.Linear(_FEATURE_COUNT, _HIDDEN_COUNT),
            nn.GELU(),
            nn.Linear(_HIDDEN_COUNT, len(CLASSES) + 4),
        )

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.apply_head(self.extract_features(pixels))

    def extract_features(self, pixels: torch.Tensor) -> torch.Tensor:
        """Returns the class token and the central 3 x 3 patches' mean from each of `_FEATURE_BLOCKS`."""
        features = []
        for tokens in self.backbone(pixels, _FEATURE_BLOCKS):
            patches = tokens[:, 1:].reshape(-1, _GRID_SIDE, _GRID_SIDE, dinov2.CHANNEL_COUNT)
            features += [tokens[:, 0], patches[:, 2:-2, 2:-2].mean(dim=(1, 2))]
        return torch.cat(features, dim=1)

    def apply_head(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.head((features - self.feature_mean) / self.feature_std)
        return output[:, : len(CLASSES)], _BOX_OFFSET_SCALE * output[:, len(CLASSES) :]


class ExampleSampler:
    """Yields the classifier's crops around jittered annotations and around the detector's score maxima."""

    def __init__(self, settings: ClassifierSettings, device: str, scratch_directory: Path) -> None:
        self._device = device
        self._sampler = create_sampler(settings, scratch_directory)
        self._loader = BatchLoader(self._sample_batch, settings)
        self._batches = self._loader.iterate_batches()
        detector = ModelDirectory(settings.detector, "detector")
        self._detector = load_weights(Yolo(detector.card.architecture["yolo"]), detector).to(device)

    @torch.no_grad()
    def sample_examples(self) -> Examples:
        batch = next(self._batches)
        pixels, annotations = batch.pixels.to(self._device), batch.annotations.to(self._device)
        detections, scores = self._detect_candidates(pixels)
        squares = torch.cat([detections, _jitter_annotations(annotations)], dim=1)
        labels, box_offsets = assign_labels(squares, annotations)
        is_background = labels == _BACKGROUND
        indices = (is_background[:, :_CANDIDATES_PER_SOURCE] & (scores > _FALSE_POSITIVE_SCORE)).nonzero()
        points = detections[indices[:, 0], indices[:, 1], :2].clamp(0, _CROP_PX - 1)
        self._loader.record_false_positives(batch, torch.cat([indices[:, :1], points], dim=1))
        keep_rates = torch.where(is_background, _RANDOM_KEEP_RATE, _OBJECT_KEEP_RATE)
        keep_rates[:, :_CANDIDATES_PER_SOURCE][is_background[:, :_CANDIDATES_PER_SOURCE]] = (
            _CANDIDATE_KEEP_RATE
        )
        is_kept = (labels != AMBIGUOUS) & (torch.rand_like(keep_rates) < keep_rates)
        return Examples(_extract_crops(pixels, squares)[is_kept], labels[is_kept], box_offsets[is_kept])

    def _sample_batch(self, _step: int, random: Generator, false_positives: Sequence[Location]) -> Batch:
        return collate_crops(
            [self._sampler.sample_crop(_CROP_PX, random, false_positives) for _ in range(_CROPS_PER_BATCH)]
        )

    def _detect_candidates(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns squares (center x, center y, side) at some of the highest maxima, and their scores."""
        output = self._detector(pixels)
        scores = output[:, 4:].amax(dim=1)
        grid = scores.unflatten(1, (1, _CROP_PX // _DETECTOR_STRIDE_PX, -1))
        is_maximum = (functional.max_pool2d(grid, 3, 1, 1) == grid).flatten(1)
        chosen = (scores.sqrt() * is_maximum * torch.rand_like(scores)).topk(_CANDIDATES_PER_SOURCE).indices
        boxes = output[:, :4].transpose(1, 2).take_along_dim(chosen[..., None], dim=1)
        return torch.cat([boxes[..., :2], boxes[..., 2:].amax(2, keepdim=True)], dim=2), scores.gather(
            1, chosen
        )


def train_classifier(
    settings: ClassifierSettings,
    output_directory: Path,
    *,
    device: str = "auto",
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> ModelDirectory:
    """Trains the crop classifier, and writes its model directory."""
    device = resolve_device(device)
    output_directory.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(settings.seed)
    network = ClassifierNetwork()
    network.backbone.load_pretrained(settings.dinov2_weights)
    network.to(device)
    sampler = ExampleSampler(settings, device, output_directory)
    batches: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []
    while sum(len(features) for features, _, _ in batches) < settings.example_count:
        examples = sampler.sample_examples()
        with torch.no_grad():
            batches.append((network.extract_features(examples.pixels), examples.labels, examples.box_offsets))
    features, labels, box_offsets = (torch.cat(column) for column in zip(*batches, strict=True))
    fit_head(network, (features, labels, box_offsets), settings, on_progress)
    return save_classifier(network, settings, output_directory)


def fit_head(
    network: ClassifierNetwork,
    columns: tuple[torch.Tensor, torch.Tensor, torch.Tensor],
    settings: ClassifierSettings,
    on_progress: Callable[[Progress], None],
) -> None:
    """`columns` holds the examples' features, labels and box offsets."""
    features, labels, box_offsets = columns
    network.feature_mean, network.feature_std = features.mean(dim=0), features.std(dim=0)
    optimizer = torch.optim.AdamW(network.head.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = Schedule(settings.steps, settings.time_limit_s)
    while schedule.fraction < 1:
        schedule.advance_step()
        optimizer.param_groups[0]["lr"] = settings.learning_rate * compute_rate_factor(schedule.fraction)
        rows = torch.randint(len(features), (_EXAMPLES_PER_STEP,))
        logits, predicted_offsets = network.apply_head(features[rows])
        box_errors = (predicted_offsets - box_offsets[rows]).abs().sum(dim=1) * (labels[rows] != _BACKGROUND)
        loss = (
            functional.cross_entropy(logits, labels[rows], label_smoothing=_LABEL_SMOOTHING)
            + box_errors.mean()
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        on_progress(Progress(schedule.step, schedule.steps, loss.item()))


def save_classifier(
    network: ClassifierNetwork, settings: ClassifierSettings, directory: Path
) -> ModelDirectory:
    card = ModelCard(
        kind="classifier",
        classes=list(CLASSES),
        architecture={"backbone": dinov2.HUB_NAME, "feature_blocks": _FEATURE_BLOCKS},
        data=[dinov2.CREDIT, *settings.credits],
        licence="AGPL-3.0-only",
    )
    example = torch.zeros((2, INPUT_PX, INPUT_PX, 3), dtype=torch.uint8)
    save_onnx_model(
        directory, network, card, example, {0: "batch"}, ["logits", "box_offsets"], fuse_gemm=False
    )
    quantize_transformer(directory / ONNX_FILENAME)
    return ModelDirectory(directory, "classifier")


def assign_labels(squares: torch.Tensor, annotations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the labels and the box offsets of `squares` (batch, candidate, 3).

    The classifier sees only a candidate's bounding square, so matching compares squares.
    """
    centers, sizes = (
        (annotations[..., :2] + annotations[..., 2:4]) / 2,
        annotations[..., 2:4] - annotations[..., :2],
    )
    sides, own_sides = sizes.amax(dim=2)[:, None], squares[..., 2, None]
    distances = (squares[:, :, None, :2] - centers[:, None]).abs()
    overlaps = ((sides + own_sides)[..., None] / 2 - distances).clamp(min=0)
    intersections = torch.minimum(overlaps, torch.minimum(sides, own_sides)[..., None]).prod(dim=3)
    ious = intersections / (sides**2 + own_sides**2 - intersections + 1e-6)
    roles = annotations[..., 5]
    classes = torch.where(roles == Role.DISTRACTOR, _OTHER, annotations[..., 4].long())

    # A candidate on part of an object, or on an ignored one, is neither that object nor background.
    is_near = ((ious > _NEAR_IOU) | (distances < sizes[:, None] / 2).all(dim=3)) & (roles > 0)[:, None]
    best_iou, best = ious.max(dim=2)
    is_match = (best_iou >= _MATCH_IOU) & (roles.gather(1, best) != Role.IGNORED)
    labels = torch.where(
        is_match, classes.gather(1, best), torch.where(is_near.any(dim=2), AMBIGUOUS, _BACKGROUND)
    )

    scale = own_sides.clamp(min=MIN_OBJECT_PX)
    shifts = (centers.take_along_dim(best[..., None], dim=1) - squares[..., :2]) / scale
    log_sizes = (sizes.take_along_dim(best[..., None], dim=1).clamp(min=1) / scale).log()
    return labels, torch.cat([shifts, log_sizes], dim=2)


def _jitter_annotations(annotations: torch.Tensor) -> torch.Tensor:
    """Returns squares near random annotations. If there are too few, the rest are random squares."""
    padded = functional.pad(annotations, (0, 0, 0, _CANDIDATES_PER_SOURCE))
    chosen = ((padded[..., 5] > 0) + torch.rand_like(padded[..., 5])).topk(_CANDIDATES_PER_SOURCE).indices
    rows = padded.take_along_dim(chosen[..., None], dim=1)
    sides = (rows[..., 2:4] - rows[..., :2]).amax(dim=2, keepdim=True)
    centers = (rows[..., :2] + rows[..., 2:4]) / 2 + 0.1 * sides * torch.randn_like(rows[..., :2])
    jittered = torch.cat([centers, sides * (0.28 * torch.randn_like(sides)).exp()], dim=2)
    uniform = torch.rand_like(jittered)
    anywhere = torch.cat([_CROP_PX * uniform[..., :2], 8 * 8 ** uniform[..., 2:]], dim=2)
    return torch.where(rows[..., 5:] > 0, jittered, anywhere)


def _extract_crops(pixels: torch.Tensor, squares: torch.Tensor) -> torch.Tensor:
    """The batched equivalent of `masthead_shared.models.crop_classifier.extract_crop`."""
    steps = (torch.arange(INPUT_PX, device=pixels.device) + 0.5) / INPUT_PX - 0.5
    offsets = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)
    windows = CONTEXT_FACTOR * squares[..., 2].clamp(min=MIN_OBJECT_PX)
    points = squares[:, :, None, None, :2] + windows[..., None, None, None] * offsets
    grid = (2 * points / pixels.shape[1] - 1).flatten(1, 2)
    crops = functional.grid_sample(
        pixels.permute(0, 3, 1, 2).float(), grid, padding_mode="border", align_corners=False
    )
    return crops.permute(0, 2, 3, 1).reshape(len(pixels), -1, INPUT_PX, INPUT_PX, 3).round().to(torch.uint8)
