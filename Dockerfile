# Two targets: `gateway` runs `wince serve` or `wince work`, and `torchserve` runs the models on an NVIDIA GPU.
FROM python:3.11-slim-bookworm AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --no-create-home --home-dir /tmp wince \
    && install -d -o wince -g wince -m 700 /data /run/torchserve
COPY constraints.txt /opt/wince/
COPY --from=wheel /wheel/ /opt/wince/
WORKDIR /data

FROM base AS torchserve
# torch's wheel brings the CUDA libraries. The container runtime brings the driver, and nvidia-smi, which TorchServe needs.
# `video` adds NVDEC's library. The requirements are those of torch's wheel: driver 580, and a Turing GPU or later.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video WINCE_RUNTIME=cuda
ENV NVIDIA_REQUIRE_CUDA="cuda>=13.0" NVIDIA_REQUIRE_ARCH="arch>=7.5"
# GKE mounts the driver under /usr/local/nvidia, and leaves the search paths to the image.
ENV PATH=$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --constraint /opt/wince/constraints.txt "$(ls /opt/wince/*.whl)[torchserve]" \
    && wince bundle archive --out /opt/wince/model_store
COPY infra/torchserve/ /opt/wince/torchserve/
USER 10001
HEALTHCHECK --start-period=120s CMD ["/opt/wince/torchserve/check.sh", "/run/torchserve"]
ENTRYPOINT ["/opt/wince/torchserve/start.sh", "/opt/wince/model_store", "/run/torchserve"]

FROM base AS gateway
RUN pip install --constraint /opt/wince/constraints.txt /opt/wince/*.whl
ENV WINCE_DATA_DIR=/data WINCE_HOST=0.0.0.0
USER 10001
EXPOSE 8000 50051
ENTRYPOINT ["wince"]
CMD ["serve"]
