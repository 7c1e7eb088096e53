# From the repository's root: docker build --file deploy/Dockerfile --tag pinwall .

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --root /built

# Debian, so that an image built on this one can install what its stdio servers need.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 pinwall \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home --shell /usr/sbin/nologin pinwall \
    && install --directory --owner pinwall --group pinwall --mode 0700 /var/lib/pinwall
COPY --from=build /built/bin/pinwall /usr/local/bin/pinwall
COPY LICENSE /usr/share/doc/pinwall/LICENSE

ENV PINWALL_DIR=/etc/pinwall PINWALL_STATE_DIR=/var/lib/pinwall PINWALL_LOG_FORMAT=json
WORKDIR /etc/pinwall
USER 10001:10001
EXPOSE 8765 8766
# tini reaps the processes that stdio servers leave behind.
ENTRYPOINT ["tini", "--", "pinwall"]
CMD ["serve"]
