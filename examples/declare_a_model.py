"""Declare a model in a config, fit it on known symbols, and teach it three new ones from one picture each."""

from pathlib import Path

import oneshot_jax as oneshot
from oneshot_jax.data import symbols

data = symbols.generate(per_class=20)
new = data.classes[:3]
recognizer = oneshot.fit(Path(__file__).with_name("small_chopping.toml"), data.without(new))

for label in new:
    recognizer = recognizer.learn(label, data.only([label]).pictures[0])
for prediction in recognizer.predict([data.only([label]).pictures[1] for label in new]):
    print(f"{prediction.path}: {prediction.label} ({prediction.probability:.2f})")
