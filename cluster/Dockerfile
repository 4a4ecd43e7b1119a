# One image for the head, the workers and Serve. From the repository's root:
#   docker build -f cluster/Dockerfile -t cl-ray:0.2.0 .
#   docker run --rm --gpus=all --shm-size=8g cl-ray:0.2.0 cl-ray doctor
# PyTorch's wheels bring CUDA 13 with them, so a GPU host needs only NVIDIA's container toolkit and driver 580 or later.
# Ray and the loaders that feed a GPU need more shared memory than Docker's default of 64 MiB.
FROM python:3.11-slim

# wget is for KubeRay's probes, and rsync for Ray's VM launcher.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY pyproject.toml README.md LICENSE ./
COPY cl_ray cl_ray
# boto3 is for the autoscaler on EC2.
RUN pip install --no-cache-dir . boto3 && rm -rf build cl_ray cl_ray.egg-info
COPY configs configs
COPY workflows workflows

ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled:// \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN useradd --create-home --uid 1000 ray
USER 1000
