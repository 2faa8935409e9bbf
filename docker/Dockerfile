# One image for every role. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t midflight .
FROM python:3.11-slim-bookworm

# curl is for the health checks. Add here whatever else the sessions' work needs.
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap curl git openssh-client ripgrep \
 && rm -rf /var/lib/apt/lists/*

RUN useradd --uid 10001 --create-home midflight \
 && useradd --uid 10002 --create-home agent \
 && chmod 700 /home/midflight \
 && install -d -o midflight -m 711 /var/lib/midflight \
 && install -d -m 755 /workspaces

COPY pyproject.toml constraints.txt README.md /src/
COPY api /src/api
COPY workers /src/workers
COPY shared /src/shared
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[claude,codex,otel]' \
 && rm -rf /src

COPY docker/midflight.toml docker/worker_health.py /etc/midflight/
ENV MIDFLIGHT_CONFIG=/etc/midflight/midflight.toml \
    MIDFLIGHT_DATA_DIR=/var/lib/midflight \
    PYTHONUNBUFFERED=1

USER midflight
WORKDIR /var/lib/midflight
EXPOSE 8700
CMD ["midflight", "api", "--host", "0.0.0.0"]
