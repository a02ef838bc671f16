"""An ordinary Keras job, but for waiting at each epoch's end until it is told to go on."""
import json
import sys

import keras
import numpy

logdir = sys.argv[1]
keras.utils.set_random_seed(1)
inputs = numpy.random.rand(256, 4)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
board = keras.callbacks.TensorBoard(logdir, histogram_freq=1)


def pause(epoch, logs):
    for writer in board._writers.values():
        writer.flush()
    print(json.dumps(logs), flush=True)
    sys.stdin.readline()


model.fit(inputs, inputs.sum(axis=1), epochs=3, validation_split=0.25, verbose=0, callbacks=[
    board, keras.callbacks.ModelCheckpoint(logdir + "/model-{epoch:02d}.keras"),
    keras.callbacks.LambdaCallback(on_epoch_end=pause)])
