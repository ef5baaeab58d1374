FROM golang:1.26-alpine AS build
ENV GOTOOLCHAIN=auto CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
ARG COMMIT
RUN stamp=github.com/nowstream/nowstream/internal/status/version && \
    go build -trimpath -ldflags "-s -w -X $stamp.Version=$VERSION -X $stamp.Commit=$COMMIT" -o /nowstream ./cmd/nowstream

# Alpine brings the public certificate authorities, and wget and nc for health checks.
FROM alpine:3.22
COPY --from=build /nowstream /usr/local/bin/nowstream
COPY LICENSE /usr/share/licenses/nowstream/LICENSE
# The copy of the ledger. It may be lost at any time; a volume here only makes restarts quicker.
# It is the default and no state_dir, so that under a read-only root or another user the copy is kept in memory.
RUN mkdir -m 700 /var/lib/nowstream && chown 65532:65532 /var/lib/nowstream
ENV XDG_CACHE_HOME=/var/lib/nowstream
USER 65532:65532
EXPOSE 8083
ENTRYPOINT ["nowstream"]
CMD ["run"]
