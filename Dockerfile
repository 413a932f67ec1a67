# Debian 12 under any name. It builds the image and lends its libraries; see docs/install.md.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY dev .
RUN apt-get update -qq \
 && sed -n '/^build_packages=(/,/^)/{//!p}' dev | DEBIAN_FRONTEND=noninteractive \
    xargs apt-get install -y -qq --no-install-recommends ca-certificates
COPY . .
RUN cmake -S . -B /build -G Ninja -DBUILD_TESTING=OFF \
 && cmake --build /build -j "$(nproc)" --target bloomgate \
 && deploy/package/image-root /build/bloomgate /image \
 && install -d -m 700 /volume/bloomgate

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /volume/ /var/lib/
LABEL org.opencontainers.image.title="bloomgate" \
      org.opencontainers.image.description="Bloom filter server and client"
# XDG_STATE_HOME makes the volume the default, where BLOOMGATE_DATA_DIR would override a file's data_dir.
ENV PATH=/usr/bin XDG_STATE_HOME=/var/lib BLOOMGATE_LISTEN=0.0.0.0:7420
USER 65532:65532
VOLUME /var/lib/bloomgate
EXPOSE 7420
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["bloomgate", "health"]
ENTRYPOINT ["bloomgate"]
CMD ["serve"]
