"""Runs `enable` on float32 programs, and on small models of the libraries with random weights."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import libraries
from reporting import Options

PROGRAMS = Path(__file__).resolve().parents[2] / "tests/enable/fixtures"
_TOKENS = "np.random.randint(1, 50, (64, 12))"
_PADDED = f'{{"token_ids": {_TOKENS}, "padding_mask": np.ones((64, 12), "int32")}}'
_IMAGES = 'np.random.rand(64, 32, 32, 3).astype("float32")'
_SCRIPT = """\
import numpy as np
import tensorflow as tf
from tensorflow import keras

from {module} import {name}


class Classifier(keras.Model):
    def __init__(self):
        super().__init__()
        self.body = {constructor}
        self.flatten = keras.layers.Flatten()
        self.head = keras.layers.Dense(4)

    def call(self, inputs, training=False):
        features = self.body(inputs, training=training)
        return self.head(self.flatten({features}))


model = Classifier()
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit({inputs}, np.random.randint(4, size=64), batch_size=16, epochs=3)
"""


class Model(NamedTuple):
    library: str
    module: str
    constructor: str
    inputs: str
    features: str = "features"

    @property
    def name(self) -> str:
        return self.constructor.partition("(")[0]


_HUB, _CV = "keras_hub.src.models", "keras_cv.src.models.backbones"
_NEEDED = "official/nlp/modeling/|keras_cv/src/(layers|bounding_box_3d|point_cloud)/"
_SIZES = "vocabulary_size=50, num_layers=2, hidden_dim=32, intermediate_dim=64"
MODELS = (
    Model(
        "keras-hub", f"{_HUB}.gpt2.gpt2_backbone", f"GPT2Backbone({_SIZES}, num_heads=2)", _PADDED
    ),
    Model(
        "keras-hub",
        f"{_HUB}.llama.llama_backbone",
        f"LlamaBackbone({_SIZES}, num_query_heads=4, num_key_value_heads=2)",
        _PADDED,
    ),
    Model(
        "keras-hub",
        f"{_HUB}.deberta_v3.deberta_v3_backbone",
        f"DebertaV3Backbone({_SIZES}, num_heads=2, max_sequence_length=16, bucket_size=8)",
        _PADDED,
    ),
    Model(
        "keras-hub",
        f"{_HUB}.t5.t5_backbone",
        f"T5Backbone({_SIZES}, num_heads=2)",
        f'{{f"{{side}}_{{key}}": value for side in ("encoder", "decoder") '
        f"for key, value in {_PADDED}.items()}}",
        'features["decoder_sequence_output"]',
    ),
    Model(
        "keras-cv",
        f"{_CV}.mix_transformer.mix_transformer_backbone",
        "MiTBackbone(False, [1, 1, 1, 1], (32, 32, 3), embedding_dims=[8, 16, 40, 64])",
        _IMAGES,
    ),
    Model(
        "keras-cv",
        f"{_CV}.csp_darknet.csp_darknet_backbone",
        "CSPDarkNetBackbone(stackwise_channels=[16, 32], stackwise_depth=[1, 1], "
        "include_rescaling=False, input_shape=(32, 32, 3))",
        _IMAGES,
    ),
    Model(
        "tf-models-official",
        "official.nlp.modeling.networks.bert_encoder",
        "BertEncoderV2(50, hidden_size=32, num_layers=2, num_attention_heads=2, inner_dim=64)",
        f'{{"input_word_ids": {_TOKENS}, "input_mask": np.ones((64, 12), "int32"), '
        '"input_type_ids": np.zeros((64, 12), "int32")}',
        'features["pooled_output"]',
    ),
    Model(
        "tf-models-official",
        "official.nlp.modeling.networks.fnet",
        "FNet(50, hidden_size=32, num_layers=2, num_attention_heads=2, inner_dim=64, "
        "max_sequence_length=12)",
        f'{{"input_word_ids": {_TOKENS}, "input_mask": np.ones((64, 12), "int32"), '
        '"input_type_ids": np.zeros((64, 12), "int32")}',
        'features["pooled_output"]',
    ),
    Model(
        "tf-models-official",
        "official.vision.modeling.backbones.resnet",
        "ResNet(10, keras.layers.InputSpec(shape=[None, 32, 32, 3]), depth_multiplier=0.25)",
        _IMAGES,
        'features["4"]',
    ),
    Model(
        "tf-models-official",
        "official.vision.modeling.backbones.vit",
        "VisionTransformer(64, 2, 2, input_specs=keras.layers.InputSpec(shape=[None, 32, 32, 3]), "
        "patch_size=8, hidden_size=32)",
        _IMAGES,
        'features["pre_logits"]',
    ),
)


def _enable(root: Path, script: str, target: str) -> bool:
    """Whether it came through with 90% of its multiply-adds in half precision."""
    command = [sys.executable, "-m", "precision_lint", "enable", script, "--target", target]
    done = subprocess.run(
        [*command, "--python", libraries.python()],
        cwd=root,
        env={**os.environ, "PYTHONPATH": str(libraries.dependencies())},
        capture_output=True,
        text=True,
    )
    share = re.search(r"multiply-adds: ([\d.]+)%", done.stderr)
    through = not done.returncode and share is not None and float(share[1]) >= 90
    print(f"{script} ({target}): {share[0] if through else done.stdout + done.stderr}", flush=True)
    return through


def enable_model(model: Model) -> bool:
    library = next(each for each in libraries.LIBRARIES if each.name == model.library)
    files = libraries.sources(library._replace(needed=f"{library.needed}|{_NEEDED}"))
    name, script = f"{model.name}.py", _SCRIPT.format(name=model.name, **model._asdict())
    with tempfile.TemporaryDirectory() as scratch:
        root = libraries.write(Path(scratch), {**files, name: script})
        return _enable(root, name, library.target)


def measure(options: Options) -> None:
    chosen = {library.name for library in options.libraries}
    models = [enable_model(model) for model in MODELS if model.library in chosen]
    print(f"{sum(models)} of {len(models)} models of the libraries came through.")
    with tempfile.TemporaryDirectory() as scratch:
        root = libraries.write(shutil.copytree(PROGRAMS, Path(scratch, "programs")), {})
        both = [*root.glob("*.py"), *root.glob("*/main.py")]
        for target, scripts in ("keras2", both), ("keras3", [*both, *root.glob("keras3/*.py")]):
            found = [_enable(root, str(each.relative_to(root)), target) for each in sorted(scripts)]
            print(f"{sum(found)} of {len(found)} programs came through on {target}.")
