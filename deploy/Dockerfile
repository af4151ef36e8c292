# The sidecar's image. From the repository's root:
#
#     docker build --file deploy/Dockerfile --tag watertight .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked -p watertight-cli \
    && install --strip target/release/watertight /watertight

FROM debian:bookworm-slim
# Origins' certificates are verified against the system's roots, of which the slim image has none.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /watertight /usr/local/bin/
# Kubernetes can check `runAsNonRoot` only against a number.
USER 65532:65532
EXPOSE 7480 7481
ENTRYPOINT ["watertight"]
# Outside loopback, the sidecar starts only with a token: set WATERTIGHT_TOKEN.
CMD ["serve", "--listen", "0.0.0.0:7480", "--admin", "0.0.0.0:7481"]
