"""Train Keras on images 1 to 7 of each ORL subject, and recognise the rest. Argument: the ORL folder."""

import sys

import keras

from bob.bio.generator import BioGenerator, FolderDatabase, LabelMap, LoadImage
from bob.bio.generator.tensorflow import as_dataset

database = FolderDatabase(sys.argv[1])
labels = LabelMap.fit(database.objects())


def dataset(images, **options):
    files = [file for file in database.objects() if int(file.path.split("/")[1]) in images]
    gen = BioGenerator(database, files, LoadImage(size=(28, 23)), labels, **options)
    return as_dataset(gen, batch_size=20, keys=False)


keras.utils.set_random_seed(0)
layers = keras.layers
model = keras.Sequential([layers.Rescaling(1 / 64, -2), layers.Flatten(), layers.Dense(len(labels))])
model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
model.fit(dataset(range(1, 8), shuffle=True), epochs=30, shuffle=False, verbose=0)
print(f"Recognised: {model.evaluate(dataset(range(8, 11)), verbose=0)[1]:.1%}")
