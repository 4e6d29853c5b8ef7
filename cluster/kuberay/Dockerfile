# The image of every pod, with or without a GPU. This file has not been built. From the root:
#   docker build -f cluster/kuberay/Dockerfile -t YOUR-REGISTRY/analepsis:0.1.0 .
# torch's wheels bring CUDA's libraries, and the node brings the driver.
FROM python:3.11-slim-bookworm

# KubeRay's probes may call wget, and a dependency without a wheel needs a compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

# A job's `python rl/train.py` runs in the folder that Ray was started in.
WORKDIR /opt/analepsis
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt --editable .

RUN useradd --create-home --uid 1000 ray
USER 1000
# Some clusters, such as GKE, mount the driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=/usr/local/nvidia/bin:$PATH
ENV RAY_USAGE_STATS_ENABLED=0 RAY_JOB_STOP_WAIT_TIME_S=300
