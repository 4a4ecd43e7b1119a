"""Learn a config's domains, then score the store through its router.

ray job submit -- python workflows/train_domains.py s3://bucket/roads.yaml train.steps=1000
"""

import argparse

import cl_ray
from cl_ray.config import load_config

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config")
parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
arguments = parser.parse_args()

config = load_config(arguments.config, arguments.overrides)
for outcome in cl_ray.train(config):
    print(f"{outcome.name}: {outcome.status} ({outcome.reason})")
print(f"Routing accuracy: {cl_ray.evaluate(config.store)['routing_accuracy']:.1f}")
