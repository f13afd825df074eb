# CPU:  docker build -t counterflow:0.3.0 .
# CUDA: docker build -t counterflow:0.3.0-cuda --build-arg TORCH=cuda .
# Another CUDA version, for an older driver or GPU: --build-arg TORCH=cu126
# Another base, which needs Python 3.11 with venv, and useradd: --build-arg BASE=IMAGE
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS libraries
ARG TORCH=cpu
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python3 -m venv /opt/venv
WORKDIR /src

# PyPI's build of PyTorch brings the CUDA libraries, several GB. The others are on PyTorch's own index.
COPY constraints.txt ./
RUN case "$TORCH" in \
      cpu) pip install -c constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; \
      cuda) pip install -c constraints.txt torch ;; \
      cu[0-9]*) pip install --index-url "https://download.pytorch.org/whl/$TORCH" "$(grep '^torch==' constraints.txt)" ;; \
      *) echo "TORCH is cpu, cuda or a version such as cu126, not $TORCH" >&2; exit 1 ;; \
    esac
COPY pyproject.toml ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *p['optional-dependencies']['tracing'], sep='\n')" > requirements.txt \
    && pip install -c constraints.txt -r requirements.txt

# What nothing here can use goes: the libraries' own tests and tools, their C++ headers, and Arrow's RPC server.
RUN cd /opt/venv/lib/python3*/site-packages \
    && rm -rf torch/test torch/include pyarrow/include pyarrow/*flight* \
    && find torch/bin -type f ! -name torch_shm_manager -delete \
    && find matplotlib mpl_toolkits networkx numba numpy pandas pyarrow scipy sklearn sympy \
        -type d -name tests -prune -exec rm -r {} +

# Counterflow has a layer of its own, so that a change to the source moves a few MB.
FROM libraries AS program
COPY . .
RUN pip install --no-deps --root /program .

FROM $BASE
# A new volume takes its owner from its folder here.
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home counterflow \
    && install --directory --owner counterflow --group counterflow /store /cache
COPY --from=libraries /opt/venv /opt/venv
COPY --from=program /program/opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/cache COUNTERFLOW_STORE=/store COUNTERFLOW_HOST=0.0.0.0
USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=3s --start-period=120s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["counterflow"]
CMD ["serve"]
