"""Sweep the bridge of a config's new class, then learn the class with the best settings.

ray job submit -- python workflows/sweep_bridge.py s3://bucket/tune.yaml s3://bucket/sweep tune.trials=24
"""

import argparse

import cl_ray

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config")
parser.add_argument("out")
parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
arguments = parser.parse_args()

sweep = cl_ray.tune(arguments.config, *arguments.overrides, out=arguments.out)
print("Best:", {key: sweep["best"][key] for key in sweep["keys"]})
for outcome in cl_ray.train(sweep["config"]):
    print(f"{outcome.name}: {outcome.status} ({outcome.reason})")
