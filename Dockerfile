# CPU:  docker build -t counterflow:0.3.0 .
# CUDA: docker build -t counterflow:0.3.0-cuda --build-arg TORCH=cuda .
# Another CUDA version, for an older driver or GPU: --build-arg TORCH=cu126
FROM python:3.11-slim-bookworm AS build
ARG TORCH=cpu
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/venv
WORKDIR /src

# PyTorch has a layer of its own, which a change to the source leaves alone.
# PyPI's build brings the CUDA libraries, several GB. The others are on PyTorch's own index.
COPY constraints.txt ./
RUN case "$TORCH" in \
      cpu) pip install -c constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; \
      cuda) pip install -c constraints.txt torch ;; \
      cu[0-9]*) pip install --index-url "https://download.pytorch.org/whl/$TORCH" "$(grep '^torch==' constraints.txt)" ;; \
      *) echo "TORCH is cpu, cuda or a version such as cu126, not $TORCH" >&2; exit 1 ;; \
    esac
COPY . .
RUN pip install -c constraints.txt .

FROM python:3.11-slim-bookworm
# A new volume takes its owner from its folder here.
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home counterflow \
    && install --directory --owner counterflow --group counterflow /store /cache
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/cache COUNTERFLOW_STORE=/store COUNTERFLOW_HOST=0.0.0.0
USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=3s --start-period=120s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["counterflow"]
CMD ["serve"]
