"""Import this before Ultralytics: it keeps Ultralytics offline, and from changing the number of threads."""

import os

import torch  # noqa: F401 - must read OMP_NUM_THREADS before Ultralytics sets it

for _name, _value in {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0"}.items():
    os.environ.setdefault(_name, _value)

_threads_were_set = "OMP_NUM_THREADS" in os.environ

import ultralytics  # noqa: E402, F401

# Left in place, its value of 1 would bind every Ray worker that we start afterwards.
if not _threads_were_set:
    os.environ.pop("OMP_NUM_THREADS", None)
