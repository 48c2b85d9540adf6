"""Training data and hyperparameters."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from masthead_shared.settings import Section

type ShapeKind = Literal["person", "vessel", "float", "flotsam"]


class LabelledSet(Section):
    """One labeled directory or file, in any format that `masthead_shared.datasets.labels` reads."""

    labels: Path
    """The COCO file, or the MOTChallenge, YOLO or Pascal VOC directory."""
    pictures: Path | None = None
    """The directory of a COCO file's images, when they are not beside it."""
    background_only: bool = False
    """Whether `labels` is a directory of images that have no label files and contain no objects."""
    masks: Path | None = None
    """A directory with a PNG of `dataset.MaskValue` for each image. Objects are pasted only on its water."""
    side_view: bool = False
    """Whether the images must stay upright. Objects are then cut out by `masks`, if that is set."""
    only: str = ""
    """A regular expression that an image's file name must start with, to select one flight of several."""
    rename: dict[str, str] = Field(default_factory=dict)
    """The class for each of the set's own labels. A label that is not a class is background."""
    maybe: dict[str, str] = Field(default_factory=dict)
    """Labels that may or may not be of a class. The loss ignores that class there."""
    weight: float = Field(1.0, gt=0)
    """This set's fraction of the crops, relative to the other sets."""
    credit: str = ""
    """The model card's entry for this set, with its authors and licence."""


class Augmentation(Section):
    """How far training crops depart from the labeled images. More generalizes better and learns slower."""

    min_object_px: float = Field(8.0, ge=4)
    """Objects are scaled so that their longer side is at least this."""
    max_object_px: float = Field(80.0, ge=16)
    """Objects are scaled so that their longer side is at most this."""
    min_vessel_px: float = Field(0.0, ge=0)
    """A higher minimum size for vessels. Smaller ones are hard to distinguish from a person or a wake."""
    object_fraction: float = Field(0.36, ge=0, le=1)
    """Crops centered near a labeled object. The rest are of background."""
    rotation_fraction: float = Field(0.65, ge=0, le=1)
    """Crops rotated by any angle. Use 0 for side views."""
    paste_fraction: float = Field(0.65, ge=0, le=1)
    """Background crops that get cut-outs pasted on them."""
    recolor_fraction: float = Field(0.65, ge=0, le=1)
    """Crops and cut-outs whose colors are changed. Use 0 if color distinguishes the classes."""
    monochrome_fraction: float = Field(0.0, ge=0, le=1)
    """Crops converted to monochrome. A third of them are also inverted."""
    thermal_fraction: float = Field(0.0, ge=0, le=1)
    """Crops of open water that simulate a thermal camera, white-hot or black-hot."""
    clutter_fraction: float = Field(0.4, ge=0, le=1)
    """Crops that get synthetic foam, glint, caustics or dark patches."""
    distractor_fraction: float = Field(0.15, ge=0, le=1)
    """Pastes of no class: patches of water and, with `rendered_classes`, flotsam, stones and whitecaps."""
    group_fraction: float = Field(0.0, ge=0, le=1)
    """Pastes that are a row of adjacent objects of one class, as in a marina."""
    life_jacket_fraction: float = Field(0.0, ge=0, le=1)
    """Pasted people who get a life jacket, with their limbs submerged."""
    rendered_classes: dict[ShapeKind, str] = Field(default_factory=dict)
    """The class of each kind of ray-cast 3D shape. If empty, no shapes are rendered."""
    rendered_fraction: float = Field(0.45, ge=0, le=1)
    """Pastes that are a rendered shape, among those whose class has one."""
    rendered_count: int = Field(3000, ge=6, multiple_of=6)
    """Shapes rendered of each kind. Each takes about 10 ms before training starts."""
    class_weights: dict[str, float] = Field(default_factory=dict)
    """Multiplies how often a class is sampled, and so its prior probability."""
    mined_fraction: float = Field(0.2, ge=0, le=1)
    """Background crops taken at a recent false positive."""
    person_classes: tuple[str, ...] = ("swimmer",)
    """Classes that are sampled twice as often, and also submerged or given wetsuits and boards."""
    fixed_hue_classes: tuple[str, ...] = ()
    """Classes that keep their hue, because it distinguishes them from flotsam."""
    vessel_classes: tuple[str, ...] = ("boat",)
    """Classes whose cut-outs are also lengthened and given other decks."""


class RunSettings(Section):
    """What the training of every network has in common."""

    classes: tuple[str, ...] = Field(min_length=1)
    """The detector's class names, in order."""
    sets: tuple[LabelledSet, ...] = Field(min_length=1)
    """The training data."""
    steps: int = Field(20_000, ge=1)
    """Batches to train on. Time grows in proportion."""
    time_limit_s: float | None = Field(None, gt=0)
    """Compresses the schedule so that it ends within this time. The weights then depend on the machine."""
    worker_count: int = Field(0, ge=0)
    """Processes that sample batches. With 0, the training process does, and a resumed run is exact."""
    seed: int = Field(0, ge=0)
    """Seeds the initial weights and every crop."""
    augmentation: Augmentation = Augmentation()

    @property
    def credits(self) -> list[str]:
        return [labeled_set.credit or labeled_set.labels.name for labeled_set in self.sets]


class TrainingSettings(RunSettings):
    """One training run of a detector."""

    architecture: str = "masthead-yolo.yaml"
    """The bundled network, an ultralytics one such as `yolo12n.yaml`, or the path of such a file."""
    start_from: Path | None = None
    """A model directory of the same architecture that has the initial weights."""
    imagenet_weights: Path | None = None
    """timm's `mobilenetv4_conv_small` as safetensors, to initialize the bundled backbone."""
    backbone_rate_factor: float = Field(1.0, gt=0, le=1)
    """Multiplies the backbone's learning rate. Less retains more of the initial weights."""
    frozen_layer_count: int = Field(0, ge=0)
    """The backbone's first layers that are not trained. They have the most pixels, so steps get faster."""
    crop_sizes_px: tuple[int, ...] = Field((64, 96, 96, 128), min_length=1)
    """Each batch has one of these sizes, so that the model does not learn the position of a crop's edge."""
    batch_px: int = Field(32 * 96 * 96, ge=1)
    """Pixels in a batch. More gives less noisy and slower steps."""
    learning_rate: float = Field(0.01, gt=0)
    """Muon's peak rate, which then decays linearly. Too high a rate diverges."""
    weight_decay: float = Field(0.03, ge=0)
    """Decay of the hidden convolutions. More fits the training images less closely."""
    checkpoint_steps: int = Field(500, ge=1)
    """Steps between checkpoints. More loses more work to an interruption."""


class ClassifierSettings(RunSettings):
    """One training run of the crop classifier. `classes` are a person, a vessel and a float."""

    dinov2_weights: Path
    """The `model.safetensors` of DINOv2-small."""
    detector: Path
    """The model directory of the detector whose candidates are classified."""
    example_count: int = Field(15_000, ge=2)
    """Crops whose features are computed, at about 40 ms each on a CPU. `steps` then train the head."""
    learning_rate: float = Field(1e-3, gt=0)
    """AdamW's peak rate."""


class SegmenterSettings(RunSettings):
    """One training run of the water, land and sky segmenter. A set without masks is all water."""

    imagenet_weights: Path | None = None
    """timm's `mobilenetv4_conv_small` as safetensors, to initialize the backbone."""
    batch_size: int = Field(16, ge=2)
    """Crops in a batch."""
    learning_rate: float = Field(0.01, gt=0)
    """Muon's peak rate."""
