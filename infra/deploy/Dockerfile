# One image for Ray's nodes and for MLflow. From the repository's root:
#   docker build --file infra/deploy/Dockerfile --tag shiftsweep .
# Torch's wheels bring their own CUDA libraries, so a GPU node needs only the driver.
FROM python:3.12-slim

# KubeRay's probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget wordnet-base \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/shiftsweep
COPY requirements.txt requirements-cluster.txt pyproject.toml README.md ./
COPY namespace namespace
COPY sweeps sweeps
COPY trainables trainables
COPY analysis analysis
COPY infra infra
RUN pip install --no-cache-dir --constraint requirements.txt --constraint requirements-cluster.txt ".[cluster]" \
    && useradd --create-home --uid 1000 sweep

USER 1000
WORKDIR /home/sweep
# Where GKE mounts the GPU's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true HF_HUB_DISABLE_TELEMETRY=1
