# The tag is the version that the `vllm` extra pins.
FROM vllm/vllm-openai:v0.36.0

COPY . /opt/strictcall
RUN uv pip install --system --no-cache "/opt/strictcall[postgres]" \
    && install -d -o 2000 -g 0 -m 775 /data

# The base image's own unprivileged user. Models, grammar tables and compiled kernels all go to the volume.
USER 2000:0
ENV HOME=/data \
    HF_HOME=/data/huggingface \
    NUMBA_CACHE_DIR=/data/numba \
    STRICTCALL_CACHE_DIR=/data/strictcall \
    STRICTCALL_ENGINE=vllm \
    STRICTCALL_PORT=8000
VOLUME /data
WORKDIR /data

# On this address the server does not start without a key.
ENV STRICTCALL_HOST=0.0.0.0
EXPOSE 8000

HEALTHCHECK --interval=15s --timeout=5s --start-period=30m CMD ["python3", "-c", \
    "import http.client as h, os, ssl; at = '127.0.0.1', int(os.environ['STRICTCALL_PORT']); \
    c = h.HTTPSConnection(*at, context=ssl._create_unverified_context()) if 'STRICTCALL_TLS_CERT' in os.environ \
    else h.HTTPConnection(*at); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["strictcall", "serve"]
