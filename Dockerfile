# `make release REGISTRY=...` builds and pushes the targets `cpu` and `gpu`.

# Any Debian 12 or 13 image works, such as one that trusts a proxy's certificate authority.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
# OpenCV links against the three libraries, although nothing opens a window.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates passwd libgl1 libglib2.0-0 libxcb1 \
    && rm -rf /var/lib/apt/lists/*
# Python 3.14 comes from conda-forge, whose OpenSSL would otherwise ignore the system's certificates.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt

FROM system AS build-cpu
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY . /source
RUN python3 /source/tools/create_venv.py /opt/masthead /opt/python \
    && /opt/masthead/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && /opt/masthead/bin/pip uninstall --yes uv

# torch installs the CUDA packages, which constraints.txt pins. The node provides the driver.
FROM build-cpu AS build-gpu
RUN /opt/masthead/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[gpu]'

FROM system AS runtime
LABEL org.opencontainers.image.title="Masthead" org.opencontainers.image.licenses="AGPL-3.0-only"
RUN groupadd --gid 10001 masthead \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home --shell /usr/sbin/nologin masthead
# Nothing is written outside /tmp, so the root can be read-only.
ENV PATH=/opt/masthead/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["masthead"]
CMD ["--help"]

FROM runtime AS gpu
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and does not add it to the search paths.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=${PATH}:/usr/local/nvidia/bin
COPY --from=build-gpu /opt /opt

FROM runtime AS cpu
COPY --from=build-cpu /opt /opt
