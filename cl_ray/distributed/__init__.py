"""Everything that runs on Ray, but for serving. Importing this first keeps Ray from reporting home."""

import os

for _name, _value in {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Ray Train notices that a job has ended only at its next poll, every two seconds by default.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}.items():
    os.environ.setdefault(_name, _value)
