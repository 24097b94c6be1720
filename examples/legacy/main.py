"""Trains a small classifier on random data."""

import numpy as np
import tensorflow as tf

from precision import configure

configure()

model = tf.keras.Sequential(
    [
        tf.keras.Input(shape=(8,)),
        tf.keras.layers.Dense(16, activation="relu", name="hidden"),
        tf.keras.layers.Dense(3, activation="softmax", name="classes"),
    ]
)
optimizer = tf.keras.optimizers.SGD(lr=0.05)
model.compile(optimizer=optimizer, loss="sparse_categorical_crossentropy")

random = np.random.RandomState(0)
model.fit(random.rand(96, 8), random.randint(3, size=96), batch_size=16)
