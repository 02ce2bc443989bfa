# An image for verbot proxy. The two bases must be of one release, since verbot is linked against the C library.
ARG BUILD_IMAGE=golang:1.26-trixie
ARG BASE_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN make build VERSION="${VERSION}"

FROM ${BASE_IMAGE}
RUN groupadd --gid 65532 verbot && useradd --no-log-init --uid 65532 --gid 65532 --create-home verbot
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /src/bin/verbot /usr/local/bin/verbot
ENV HOME=/home/verbot
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["verbot"]
CMD ["--help"]
