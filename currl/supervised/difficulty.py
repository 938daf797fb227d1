"""Difficulty by transfer: how unsure an SVM on a pretrained network's features is of each true label.

Weinshall, Cohen and Amir 2018, "Curriculum Learning by Transfer Learning". Departures: the paper embeds with
Inception; any `transformers` image model with a pooled output serves here.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from currl.errors import CurrlError, check_integer

MAX_SVM_EXAMPLES = 10_000  # a kernel SVM's fit is quadratic, so it sees a sample of a larger set
CALIBRATION_FOLDS = 3


def pretrained_features(
    images: ArrayLike, model: str = "facebook/dinov2-small", *, size: int = 224, device: str = "cpu"
) -> np.ndarray:
    """One feature vector for each of (n, height, width, 3) uint8 images, resized to `size` pixels.

    `model` is a Hugging Face name, downloaded on first use, or a folder.
    """
    images = np.asarray(images)
    if images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] != 3 or not len(images):
        raise CurrlError(
            f"Give images as uint8 of shape (n, height, width, 3), not {images.dtype} of {images.shape}."
        )
    size = check_integer("size", size, 16)
    try:
        from transformers import AutoModel, ImageProcessingMixin
    except ImportError:
        raise CurrlError("Pretrained features need transformers: pip install 'currl[pretrained]'.") from None
    try:
        network = AutoModel.from_pretrained(model).to(device)
        # The processor classes need torchvision; their settings are all that is needed of them.
        settings, _ = ImageProcessingMixin.get_image_processor_dict(model)
    except OSError as error:
        raise CurrlError(f"Cannot load the image model {model!r}: {error}") from None
    mean, std = (torch.tensor(settings[k], device=device)[:, None, None] for k in ("image_mean", "image_std"))
    features = []
    with torch.inference_mode():
        for start in range(0, len(images), 32):
            pixels = torch.tensor(images[start : start + 32].copy(), device=device).permute(0, 3, 1, 2) / 255
            pixels = torch.nn.functional.interpolate(pixels, (size, size), mode="bicubic", antialias=True)
            features.append(network(pixel_values=(pixels - mean) / std).pooler_output.flatten(1).cpu())
    return torch.cat(features).numpy()


def svm_difficulty(features: ArrayLike, labels: ArrayLike, seed: int = 0) -> np.ndarray:
    """One minus the probability that an RBF SVM, fitted to these examples, gives each one's own label."""
    features = np.asarray(features)
    names, classes, counts = np.unique(np.ravel(labels), return_inverse=True, return_counts=True)
    if features.shape[:1] != classes.shape:
        raise CurrlError(f"Give one label a row, not {len(classes):,} for features of {features.shape}.")
    if len(names) < 2:
        raise CurrlError("Every example has the same label, so none is harder. Give two classes or more.")
    if counts.min() < CALIBRATION_FOLDS:
        raise CurrlError(
            f"Class {names[counts.argmin()]} has only {counts.min()} examples, and probabilities need "
            f"{CALIBRATION_FOLDS}. Add examples, or merge or drop that class."
        )
    features = features.reshape(len(classes), -1)
    if features.dtype.kind not in "biuf" or not np.isfinite(features).all():
        raise CurrlError("The features hold text, NaN or infinity. Encode, fill or drop those values.")
    rng = np.random.default_rng(seed)
    quotas = np.maximum(counts * MAX_SVM_EXAMPLES // len(classes), CALIBRATION_FOLDS)
    rows = np.concatenate([rng.permutation(np.flatnonzero(classes == c))[:n] for c, n in enumerate(quotas)])
    # A multi-class SVC scores by counting votes, which would hide the margins that the ranking is made of.
    svm = CalibratedClassifierCV(OneVsRestClassifier(SVC()), cv=CALIBRATION_FOLDS, ensemble=False)
    probabilities = svm.fit(features[rows], classes[rows]).predict_proba(features)
    return 1 - probabilities[np.arange(len(classes)), classes]
