"""Imports TensorFlow once, then runs each requested script in a fork of this process.

A request is a JSON line with the script and its arguments. The answer is a JSON line with what
the script printed and the exception that ended it. This runs on Python 3.8 and later.
"""

import contextlib
import gc
import io
import json
import os
import runpy
import sys
import traceback

import tensorflow as tf


def run(script, arguments):
    folder = os.path.dirname(script)
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.argv = [script, *arguments]
    printed, error = io.StringIO(), None
    try:
        with contextlib.redirect_stdout(printed):
            runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        error = f"SystemExit: {stop.code}" if stop.code else None
    except Exception as raised:
        error = "".join(traceback.format_exception_only(type(raised), raised))
    return {"printed": printed.getvalue(), "error": error}


def serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    dir(tf.keras.layers)  # Loads Keras, which TensorFlow imports lazily.
    gc.freeze()
    for request in sys.stdin:
        child = os.fork()
        if child == 0:
            try:
                print(json.dumps(run(*json.loads(request))), file=answers, flush=True)
                os._exit(0)
            finally:
                os._exit(1)
        _, status = os.waitpid(child, 0)
        if status:
            died = {"printed": "", "error": f"the process ended with status {status}"}
            print(json.dumps(died), file=answers, flush=True)


if __name__ == "__main__":
    serve()
