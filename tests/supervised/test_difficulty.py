import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import currl
from currl import CurrlError
from currl.supervised import pretrained_features, svm_difficulty

LABELS = np.arange(150) % 3
FEATURES = np.random.default_rng(0).normal(size=(150, 3)) + 5 * np.eye(3)[LABELS]


def test_mislabelled_examples_rank_hardest(monkeypatch):
    names = np.array(["cat", "dog", "eel"])[np.r_[(LABELS[:6] + 1) % 3, LABELS[6:]]]
    assert set(svm_difficulty(FEATURES, names).argsort()[-6:]) == set(range(6))
    monkeypatch.setattr("currl.supervised.difficulty.MAX_SVM_EXAMPLES", 60)
    assert set(svm_difficulty(FEATURES, names).argsort()[-6:]) == set(range(6))


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (FEATURES, np.zeros(150), "same label"),
        (FEATURES, LABELS[:100], "one label a row"),
        (FEATURES, np.r_[7, LABELS[1:]], "Class 7 has only 1"),
        (np.where(FEATURES > 6, np.nan, FEATURES), LABELS, "NaN"),
        (FEATURES.astype(str), LABELS, "text"),
    ],
)
def test_data_that_cannot_be_ranked_is_refused(features, labels, message):
    with pytest.raises(CurrlError, match=message):
        svm_difficulty(features, labels)


class MeanColour(torch.nn.Module):
    def forward(self, pixel_values):
        assert pixel_values.shape[1:] == (3, 48, 48)
        return SimpleNamespace(pooler_output=pixel_values.mean((2, 3), keepdim=True))


def test_images_are_resized_and_normalised_as_the_model_asks(monkeypatch):
    settings = {"image_mean": [0, 0.2, 0.5], "image_std": [1, 0.5, 0.25]}
    transformers = SimpleNamespace(
        AutoModel=SimpleNamespace(from_pretrained=lambda name: MeanColour()),
        ImageProcessingMixin=SimpleNamespace(get_image_processor_dict=lambda name: (settings, {})),
    )
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    colours = np.random.default_rng(0).integers(256, size=(40, 3), dtype=np.uint8)
    features = pretrained_features(np.broadcast_to(colours[:, None, None], (40, 8, 6, 3)), size=48)
    assert features == pytest.approx(
        (colours / 255 - settings["image_mean"]) / settings["image_std"], abs=1e-4
    )


def test_missing_pieces_are_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(CurrlError, match=r"currl\[pretrained\]"):
        pretrained_features(np.zeros((1, 8, 8, 3), np.uint8))
    with pytest.raises(CurrlError, match="uint8 of shape"):
        pretrained_features(np.zeros((1, 3, 8, 8)))
    with pytest.raises(CurrlError, match="There is no data folder"):
        currl.reproduce("transfer-difficulty", data=tmp_path / "nowhere", out=tmp_path / "out")
