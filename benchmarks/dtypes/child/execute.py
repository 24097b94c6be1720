"""Runs the `driver.py` of a project, and prints its outputs or its error: `execute.py PROJECT`."""

import json
import os
import runpy
import signal
import sys
import traceback

import numpy as np
import tensorflow as tf

ROOT = sys.argv[1]


def described(output):
    if isinstance(output, tf.RaggedTensor):
        output = output.to_tensor()
    array = np.asarray(output, dtype="float64")
    return {"shape": array.shape, "values": array.ravel().tolist()}


def failure(error):
    lines = [line.strip() for line in str(error).partition("rguments received by")[0].splitlines()]
    message = " ".join(line for line in lines if not line.startswith("Exception encountered"))
    frames = traceback.extract_tb(error.__traceback__)
    places = [
        f"{os.path.relpath(frame.filename, ROOT)}:{frame.lineno}"
        for frame in frames
        if frame.filename.startswith(ROOT)
    ]
    message = message.replace("\x1b[1m", "").replace("\x1b[0m", "").replace(ROOT, "").strip()
    return {"error": f"{type(error).__name__}: {message}", "raised_at": (places or [""])[-1]}


signal.setitimer(signal.ITIMER_PROF, 60)  # ends a program that never would
sys.path.insert(0, ROOT)
tf.debugging.disable_traceback_filtering()
if hasattr(tf.keras, "config"):
    tf.keras.config.disable_traceback_filtering()
try:
    outputs = runpy.run_path(os.path.join(ROOT, "driver.py"), run_name="__main__")["outputs"]
except Exception as raised:
    result = failure(raised)
else:
    result = {"outputs": [described(each) for each in tf.nest.flatten(outputs) if each is not None]}
print()
print(json.dumps(result))
