# An image of this installation, for the Helm chart: docker build --tag REGISTRY/gateway:COMMIT .

ARG PINWALL_IMAGE=pinwall:latest
FROM ${PINWALL_IMAGE}

# Install the runtimes and packages of stdio upstreams here, between `USER root` and `USER 10001:10001`.

# Root owns the copy, so neither the gateway nor a vendor's process can change it.
COPY . /etc/pinwall
RUN ["pinwall", "check"]
