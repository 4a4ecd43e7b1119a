"""Predict a folder of images and videos, and say whether it holds a condition that is worth learning.

ray job submit -- python workflows/predict_batch.py s3://bucket/store s3://bucket/drives s3://bucket/predicted
"""

import argparse

import cl_ray

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("store")
parser.add_argument("source")
parser.add_argument("out")
arguments = parser.parse_args()

summary = cl_ray.predict(arguments.store, arguments.source, out=arguments.out)
print(f"{summary.frames} frames and {summary.errors} failed files: {summary.table}")
if summary.unknown > summary.frames / 10:
    print(f"{summary.unknown} frames are unlike every domain. `cl-ray discover` sorts them into conditions.")
