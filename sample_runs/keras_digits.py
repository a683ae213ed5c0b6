"""Trains a small Keras model on scikit-learn's digits: python keras_digits.py FOLDER"""

import os
import sys

os.environ.setdefault("KERAS_BACKEND", "torch")

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from collectors.keras import TrackingCallback


def main(folder: str) -> None:
    params = {"learning_rate": 2e-3, "filters": 16, "epochs": 15, "seed": 0}
    keras.utils.set_random_seed(params["seed"])
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype("float32")
    x, x_val, y, y_val = train_test_split(images, digits.target, test_size=0.2, random_state=0)

    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(params["filters"], 3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(params["learning_rate"]), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )

    tracking = TrackingCallback(folder, batch_size=32, params=params, interval=0.25)
    options = {"batch_size": 32, "callbacks": [tracking], "verbose": 0}
    model.fit(x, y, epochs=params["epochs"], validation_data=(x_val, y_val), **options)
    model.evaluate(x_val, y_val, **options)
    model.predict(images, **options)


if __name__ == "__main__":
    main(sys.argv[1])
