"""Add a class out of service, and put it into service only if it scores well enough.

ray job submit -- python workflows/add_class.py s3://bucket/store ambulance s3://bucket/ambulance --map50 80
"""

import argparse
import sys

import cl_ray

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("store")
parser.add_argument("name")
parser.add_argument("data")
parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
parser.add_argument("--map50", type=float, default=50, help="the lowest score that goes into service")
arguments = parser.parse_intermixed_args()

outcome = cl_ray.add_class(arguments.store, arguments.name, arguments.data, *arguments.overrides, stage=True)
score = outcome.metrics["map50"]
if score < arguments.map50:
    sys.exit(f"{outcome.name} scores mAP50 {score:.1f}, under {arguments.map50:g}, so it was not promoted.")
if staged := "staged" in outcome.reason:  # By this run, or by an earlier one that asked for more.
    cl_ray.promote(arguments.store, outcome.name)
print(f"{outcome.name}: mAP50 {score:.1f}, {'promoted' if staged else outcome.reason}")
