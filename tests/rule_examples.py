"""Lints the examples in a rule's documentation, for its tests and for the page of rules."""

from fixture_support import lint_files

IMPORTS = {
    "Keras": "import tensorflow as tf\nfrom tensorflow import keras\n",
    "PyTorch": "import torch\nimport torch.nn.functional as F\n",
}


def linted(rule, title, code, fix=False):
    framework = title or ("Keras" if rule.is_for("keras") else "PyTorch")
    target = rule.listed_targets[0] if framework == "Keras" else "pytorch"
    files = {"example.py": f"{IMPORTS[framework]}{code}\n"}
    return lint_files(files, target, fix=fix, select=("ALL",))
