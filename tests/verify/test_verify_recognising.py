"""Which framework a program is written for."""

import pytest
from scratch import project

from precision_lint.runtime import programs
from precision_lint.runtime.recognising import framework


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"main.py": "import os, torch.nn as nn"}, "torch"),
        ({"main.py": "import torch\nimport tensorflow as tf\ntf.summary.scalar"}, "torch"),
        ({"main.py": "import torch\nimport keras"}, "keras"),
        ({"main.py": "import torch\nfrom tensorflow import (\n  data,\n  keras,\n)"}, "keras"),
        ({"main.py": "import torch\nimport tensorflow as tf\ntf.keras.Model"}, "keras"),
        ({"main.py": "import tensorflow  # not torch", "other.py": "import torch"}, "keras"),
        (
            {
                "main.py": "from app import train",
                "app/train.py": "from . import model",
                "app/model.py": "from torch import nn",
                "other.py": "import keras",
            },
            "torch",
        ),
        ({"main.py": "__import__('other')", "other.py": "import torch"}, "torch"),
        ({"main.py": "import numpy"}, "keras"),
        ({"main.py": '"""Ported from tf.keras.\n\nimport keras\n"""\nimport torch'}, "torch"),
        ({"main.py": "import torch\nfolder = 'tf.keras'"}, "torch"),
    ],
)
def test_the_imports_decide(tmp_path, files, expected):
    project(tmp_path, files)
    assert framework(programs.in_folder(tmp_path / "main.py")).name == expected
