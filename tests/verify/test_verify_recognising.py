"""Which framework a program is written for."""

import pytest
from scratch import project

from precision_lint.runtime import programs
from precision_lint.runtime.recognising import is_pytorch


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"main.py": "import os, torch.nn as nn"}, True),
        ({"main.py": "import torch\nimport tensorflow as tf\ntf.summary.scalar"}, True),
        ({"main.py": "import torch\nimport keras"}, False),
        ({"main.py": "import torch\nfrom tensorflow import (\n  data,\n  keras,\n)"}, False),
        ({"main.py": "import torch\nimport tensorflow as tf\ntf.keras.Model"}, False),
        ({"main.py": "import tensorflow  # not torch", "other.py": "import torch"}, False),
        (
            {
                "main.py": "from app import train",
                "app/train.py": "from . import model",
                "app/model.py": "from torch import nn",
                "other.py": "import keras",
            },
            True,
        ),
        ({"main.py": "__import__('other')", "other.py": "import torch"}, True),
        ({"main.py": "import numpy"}, False),
        ({"main.py": '"""Ported from tf.keras.\n\nimport keras\n"""\nimport torch'}, True),
        ({"main.py": "import torch\nfolder = 'tf.keras'"}, True),
    ],
)
def test_the_imports_decide(tmp_path, files, expected):
    project(tmp_path, files)
    assert is_pytorch(programs.in_folder(tmp_path / "main.py")) == expected
