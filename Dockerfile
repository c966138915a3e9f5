# One image for all three roles. PyTorch's Linux wheels bring CUDA, so it serves the GPU worker too.
FROM python:3.12-slim
ENV PYTHONUNBUFFERED=1
WORKDIR /app

# --compile builds C++ for a CPU, and Triton's launcher for a GPU.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

# The dependencies are gigabytes, so they get a layer that a change to the code leaves alone.
COPY pyproject.toml ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; print(*p['dependencies'], *(d for extra in ('hf', 'onnx', 'robustbench') for d in p['optional-dependencies'][extra]), sep='\n')" > /tmp/requirements.txt \
    && pip install --no-cache-dir -r /tmp/requirements.txt \
    && pip install --no-cache-dir --no-deps robustbench==1.1.1

COPY README.md LICENSE ./
COPY stream_tta stream_tta
RUN pip install --no-cache-dir --no-deps . && useradd --create-home app
COPY producers producers
COPY consumers consumers

USER app
CMD ["stream-tta", "--help"]
