"""Mixed-precision set-up, as it was written for TensorFlow 2.3."""

from tensorflow.keras.mixed_precision import experimental as mixed_precision


def configure():
    policy = mixed_precision.Policy("mixed_float16", loss_scale=128)
    mixed_precision.set_policy(policy)
