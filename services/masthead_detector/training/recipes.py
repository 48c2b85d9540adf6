"""The data and hyperparameters of the bundled models."""

from pathlib import Path

from masthead_detector.training.settings import (
    Augmentation,
    ClassifierSettings,
    LabelledSet,
    SegmenterSettings,
    TrainingSettings,
)

CLASSES = ("swimmer", "boat", "float")
PAPER_STEPS = 2200
MASKED_DIRECTORIES = ("coast", "shore", "seadronessee/oblique", "seadronessee/unlabelled")
"""Images that show land but come without masks, so that theirs are model-labelled."""

_RENAME = {
    "person": "swimmer",
    "ship": "boat",
    "jetski": "boat",
    "buoy": "float",
    "life_saving_appliances": "float",
    "1": "swimmer",
    "2": "boat",
}
_MODEL_LABELS = Path(__file__).with_name("seadronessee-unlabelled.json")

AUGMENTATION = Augmentation(
    min_vessel_px=13,
    object_fraction=0.36,
    rotation_fraction=0.55,
    paste_fraction=0.75,
    monochrome_fraction=0.08,
    thermal_fraction=0.12,
    distractor_fraction=0.38,
    group_fraction=0.18,
    life_jacket_fraction=0.12,
    rendered_classes={"person": "swimmer", "vessel": "boat", "float": "float"},
    rendered_fraction=0.55,
    rendered_count=1200,
    class_weights={"float": 0.9, "boat": 1.2},
    fixed_hue_classes=("float",),
    mined_fraction=0.25,
)


def list_permitted_sets(data: Path, work: Path) -> tuple[LabelledSet, ...]:
    """Returns every set that may train shipped weights. `work` has the simulated stills and the masks."""
    masks = work / "masks"

    def describe_seadronessee(name: str, description: str, weight: float, **fields: object) -> LabelledSet:
        directory = f"seadronessee/{name}"
        defaults = {
            "labels": data / directory,
            "masks": masks / directory if directory in MASKED_DIRECTORIES else None,
            "rename": _RENAME,
            "weight": weight,
            "credit": f"SeaDronesSee (Varga, Kiefer, Messmer, Zell; CC0): {description}",
        }
        return LabelledSet.model_validate(defaults | fields)

    return (
        describe_seadronessee("high", "12 high frames", 0.6),
        describe_seadronessee("low", "26 low frames", 1.7),
        describe_seadronessee("oblique", "9 oblique frames", 0.4),
        describe_seadronessee(
            "unlabelled",
            "17 frames with model-labelled boxes",
            1.8,
            labels=_MODEL_LABELS,
            pictures=data / "seadronessee/unlabelled",
        ),
        # Every box of frame 14 is 30 px below its swimmer.
        describe_seadronessee("swimmers", "69 frames of the swimmers sequence", 1.6, only="(?!000014)"),
        LabelledSet(
            labels=data / "shore",
            masks=masks / "shore",
            rename=_RENAME,
            maybe={"lift": "boat"},
            weight=0.9,
            credit="Aerial Maritime Drone (Jacob Solawetz; MIT): 137 tiles, with model-labelled masks",
        ),
        LabelledSet(
            labels=data / "coast",
            masks=masks / "coast",
            background_only=True,
            weight=2.0,
            credit="Doodleverse's sample imagery (Daniel Buscombe; MIT) and a lakeside park (Piero Toffanin; "
            "BSD-2-Clause): 52 images, with model-labelled masks",
        ),
        LabelledSet(
            labels=data / "atlantis",
            masks=data / "atlantis/masks",
            side_view=True,
            rename=_RENAME,
            weight=4.5,
            credit="ATLANTIS (Erfani, Wu, Wu, Wang, Goharian 2022): 963 photographs under CC BY, CC BY-SA or "
            "in the public domain. The authors publish the labels for use with a citation, and state no "
            "licence",
        ),
        LabelledSet(labels=work / "stills", weight=1.4, credit="Masthead's simulator: 200 stills"),
    )


def list_detector_phases(
    sets: tuple[LabelledSet, ...], imagenet_weights: Path, work: Path
) -> dict[Path, TrainingSettings]:
    """Returns the settings of each training phase by its output directory, in order.

    The first phase omits two flights, so that its weights give held-out scores. The second adds them, and the
    third adds the side views, the coasts and the rendered shapes. The last phase's weights ship.
    """
    aerial = _select_aerial_sets(sets)
    without_flights = tuple(
        each.model_copy(update={"only": "[456]", "credit": each.credit.replace("26", "15")})
        if each.labels.name == "low"
        else each
        for each in aerial
        if each.labels.name != "swimmers"
    )
    first = TrainingSettings(
        classes=CLASSES,
        sets=without_flights,
        imagenet_weights=imagenet_weights,
        backbone_rate_factor=0.15,
        frozen_layer_count=3,
        steps=8_000,
        augmentation=AUGMENTATION.model_copy(update={"rendered_fraction": 0, "thermal_fraction": 0}),
    )
    second = {
        "sets": aerial,
        "start_from": work / "phase-1",
        "steps": 25_000,
        "learning_rate": 0.007,
        "seed": 1,
    }
    third = {
        "sets": sets,
        "start_from": work / "phase-2",
        "steps": 7_000,
        "learning_rate": 0.006,
        "backbone_rate_factor": 0.3,
        "augmentation": AUGMENTATION,
        "seed": 2,
    }
    return {
        work / f"phase-{number}": first.model_copy(update=changes)
        for number, changes in enumerate(({}, second, third), start=1)
    }


def build_paper_settings(sets: tuple[LabelledSet, ...]) -> TrainingSettings:
    return TrainingSettings(
        classes=CLASSES,
        sets=_select_aerial_sets(sets),
        architecture="yolo12n.yaml",
        steps=PAPER_STEPS,
        crop_sizes_px=(64, 128, 64, 96),
        batch_px=3 * 256 * 256,
        checkpoint_steps=100,
        # A run this short cannot also learn the full range of augmentations.
        augmentation=Augmentation(
            max_object_px=110, object_fraction=0.6, recolor_fraction=0.3, clutter_fraction=0.25
        ),
    )


def build_classifier_settings(
    sets: tuple[LabelledSet, ...], dinov2_weights: Path, detector: Path
) -> ClassifierSettings:
    return ClassifierSettings(
        classes=CLASSES,
        sets=sets,
        augmentation=AUGMENTATION,
        dinov2_weights=dinov2_weights,
        detector=detector,
        example_count=20_700,
        steps=600,
    )


def build_segmenter_settings(sets: tuple[LabelledSet, ...], imagenet_weights: Path) -> SegmenterSettings:
    return SegmenterSettings(
        classes=CLASSES, sets=sets, augmentation=AUGMENTATION, imagenet_weights=imagenet_weights, steps=500
    )


def _select_aerial_sets(sets: tuple[LabelledSet, ...]) -> tuple[LabelledSet, ...]:
    return tuple(each for each in sets if not (each.side_view or each.background_only))
