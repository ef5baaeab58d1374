MODULE  := github.com/nowstream/nowstream
# Both are empty outside a git checkout, and the program then reports what Go recorded.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
COMMIT  ?= $(shell git rev-parse HEAD 2>/dev/null)
STAMP   := -X $(MODULE)/internal/status/version.Version=$(VERSION) -X $(MODULE)/internal/status/version.Commit=$(COMMIT)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
RELEASE   := nowstream_$(or $(VERSION),dev)
SHA256    := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: build demo test race lint dist bench bench-chart soak contract interop clean help

build: ## Build bin/nowstream
	go build -ldflags '$(STAMP)' -o bin/ ./cmd/nowstream

demo: build ## Watch a backfill and live changes arrive in Kafka, with no set-up
	bin/nowstream demo $(DEMO_FLAGS)

test: ## Run the tests; those that need an outside program skip without it
	go test -timeout 20m ./...

PACKAGES ?= ./...

race: ## Run the tests, and the programs that they build, under the race detector; PACKAGES picks some
	GOFLAGS="$$(go env GOFLAGS) -race" go test -timeout 30m $(PACKAGES)

lint: ## Run go vet and golangci-lint
	go vet -tags interop ./...
	golangci-lint run ./...

dist: ## Build an archive for each platform in dist/, with checksums; needs tar and zip
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=$(RELEASE)_$${os}_$${arch}; \
		echo "dist/$$name"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags '-s -w $(STAMP)' -o dist/$$name/ ./cmd/nowstream; \
		cp LICENSE $(wildcard README.md) nowstream.schema.json dist/$$name/; \
		if [ $$os = windows ]; then (cd dist && zip -qr $$name.zip $$name); else tar -C dist -czf dist/$$name.tar.gz $$name; fi; \
		rm -r dist/$$name; \
	done
	cd dist && $(SHA256) $(RELEASE)_* > checksums.txt

BENCH   ?= .
RUNS    ?= 3
FIGURES := $(CURDIR)/bin/figures.jsonl

bench: ## Measure speed, memory and failover on Linux; BENCH=Ledger picks cases, RUNS=1 hurries
	@mkdir -p bin && rm -f $(FIGURES)
	@go test ./test/bench -run '$(BENCH)' -bench '$(BENCH)' -benchtime 1x -timeout 120m -runs $(RUNS) -figures $(FIGURES) $(BENCH_FLAGS); \
	status=$$?; go test ./test/e2e -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m && exit $$status

bench-chart: ## Draw the chart in docs/performance.md from the last make bench
	go run ./test/bench/chart < $(FIGURES) > bin/performance.svg
	mv bin/performance.svg docs/images/

soak: ## Run the seeded simulation of faults and crashes at length
	go test ./test/soak -count 1 -timeout 0 -seeds 2000

contract: ## Check our assumptions against the instance, brokers and registry that the environment names
	go test ./test/contract -count 1 -v -run TestTheInstance -from-environment
	go test ./test/e2e -count 1 -timeout 25m

TRIALS ?= .

interop: ## Run the program against Apache Kafka on Linux; FULL=1 runs every trial, TRIALS=Frozen picks some
	go test -tags interop ./test/interop -count 1 -v -timeout 90m -run '$(TRIALS)' $(if $(FULL),-full)

clean: ## Remove what was built
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-13s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)
