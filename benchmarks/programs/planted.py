"""Trains a model in which one layer's weights are so large that its output overflows float16.

planted.py MODEL               print, as JSON, the factor that does this for each layer
planted.py MODEL LAYER FACTOR  train with it
"""

import json
import sys

import keras
import numpy as np
from keras import layers

FAR_BEYOND_FLOAT16 = 4 * 65504
BATCH = 4


def resnet50():
    model = keras.applications.ResNet50(
        weights=None, input_shape=(32, 32, 3), classes=10, classifier_activation=None
    )
    return model, np.random.rand(BATCH, 32, 32, 3), np.random.randint(10, size=BATCH)


def unet():
    def block(x, width):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same")(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = image = keras.Input((32, 32, 3))
    skips = []
    for width in (8, 16, 32):
        skips.append(block(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 64)
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, strides=2)(x)
        x = block(layers.Concatenate()([x, skip]), skip.shape[-1])
    model = keras.Model(image, layers.Conv2D(3, 1, dtype="float32")(x))
    return model, np.random.rand(BATCH, 32, 32, 3), np.random.randint(3, size=(BATCH, 32, 32))


def transformer():
    ids = keras.Input((16,), dtype="int32")
    x = layers.Embedding(100, 32)(ids)
    for _ in range(3):
        normed = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(2, 16)(normed, normed, use_causal_mask=True)
        x += layers.Dense(32)(layers.Dense(64, "relu")(layers.LayerNormalization()(x)))
    tokens = np.random.randint(100, size=(BATCH, 17))
    return keras.Model(ids, layers.Dense(100, dtype="float32")(x)), tokens[:, :-1], tokens[:, 1:]


def gain(layer):
    """The weight to which the layer's output is proportional, while its bias is zero."""
    return layer.weights[-2 if isinstance(layer, layers.MultiHeadAttention) else 0]


keras.utils.set_random_seed(0)
if len(sys.argv) > 2:
    keras.mixed_precision.set_global_policy("mixed_float16")
model, inputs, labels = globals()[sys.argv[1]]()
if len(sys.argv) > 2:
    weight = gain(model.get_layer(sys.argv[2]))
    weight.assign(weight * float(sys.argv[3]))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(inputs, labels, epochs=3, shuffle=False)
else:
    outputs = {layer.name: layer.output for layer in model.layers[:-1] if layer.weights}
    values = keras.Model(model.input, outputs)(inputs, training=True)
    print(json.dumps({k: FAR_BEYOND_FLOAT16 / float(np.abs(v).max()) for k, v in values.items()}))
