FROM python:3.11-slim

# `--build-arg EXTRAS=[torch]` adds image features and neural_ucb.
ARG EXTRAS=""
COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements-dev.txt "/source${EXTRAS}" \
    && rm -r /source \
    && useradd --create-home --uid 1000 slateloop

USER 1000
WORKDIR /home/slateloop
# Compiles the numerical code into the image, so that a new container does not spend its first minute on that.
RUN slateloop demo --seconds 1 >/dev/null
ENTRYPOINT ["slateloop"]
CMD ["worker"]
