"""Prints the scalars that TensorBoard's own reader finds in each folder named."""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

readers = [EventAccumulator(folder).Reload() for folder in sys.argv[1:]]
found = [{tag: [[e.step, e.value] for e in own.Scalars(tag)] for tag in own.Tags()["scalars"]} for own in readers]
print(json.dumps(found))
