"""Look for new conditions in a fleet's footage, and prepare the first frames of each for CVAT.

ray job submit -- python workflows/discover_conditions.py s3://bucket/store s3://bucket/drives s3://bucket/found
"""

import argparse

import cl_ray

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("store")
parser.add_argument("source")
parser.add_argument("out")
parser.add_argument("--prelabel", choices=["cvat", "label-studio"], default="cvat")
arguments = parser.parse_args()

found = cl_ray.discover(arguments.store, arguments.source, out=arguments.out, prelabel=arguments.prelabel, ray=True)
print(f"{found.frames} frames, {found.known} known, {len(found.errors)} failed files: {found.page}")
for group in found.groups:
    print(f"{group.name}: {group.frames} frames, nearest to {group.nearest}. To label: {group.folder}")
