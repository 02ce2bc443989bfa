# Outside the home folder, since the tests of root run as another user.
TOOLS ?= /var/tmp/verbot-test-tools-$(shell id -u)

export AWS_EC2_METADATA_DISABLED = true

VERSION ?= $(shell test -e .git && git describe --tags --match 'v[0-9]*' --always --dirty || echo devel)
GO_LDFLAGS ?= -s -w
DIST ?= dist

# From 15.4 on, macOS's SDK declares strchrnul, which pg_query defines too unless it is told.
# The system's is then used, so the program needs that release.
ifeq ($(shell uname -s),Darwin)
ifneq ($(shell grep -ls strchrnul "$$(xcrun --show-sdk-path)"/usr/include/*string.h),)
override CGO_CFLAGS := $(or $(CGO_CFLAGS),-O2 -g) -DHAVE_STRCHRNUL
MACOSX_DEPLOYMENT_TARGET ?= 15.4
export CGO_CFLAGS MACOSX_DEPLOYMENT_TARGET
endif
endif

.PHONY: build guest dist clients test test-all test-raced test-raced-binary test-image lint typecheck bench soak fuzz

build:
	go build -ldflags '$(GO_LDFLAGS) -X verbot/internal/cli.version=$(VERSION)' -o bin/verbot ./cmd/verbot

# The first process of a virtual machine, which has no library to load.
guest:
	CGO_ENABLED=0 GOOS=linux go build -ldflags '$(GO_LDFLAGS)' -o bin/verbot-guest ./cmd/verbot-guest

# With GOFLAGS=-trimpath, the programs hold no path of this machine's.
dist: build guest
	scripts/package '$(VERSION)' '$(DIST)'

clients:
	scripts/install-test-clients $(TOOLS)

# These sweep large tables or drive other programs, which the race detector only slows down. UNRACED=e2e races all the others.
UNRACED ?= /(e2e|aws|dist|image|injection|learn|replay|tokenizer)$$
# GOGC is for the compiler alone. The race detector would idle for a second after each package.
GO_TEST = PATH="$(TOOLS)/bin:$$PATH" GOGC=400 GORACE=atexit_sleep_ms=0 go test -exec 'env -u GOGC' -vet=off -count=1 -timeout 60m
test: clients
	$(MAKE) --no-print-directory -j2 test-raced test-image
	$(GO_TEST) $$(go list ./... | grep -E '$(UNRACED)')
	$(MAKE) --no-print-directory test-raced-binary

# Adds what is slow: the larger scripts in virtual machines, the installers, whole corpora, and the tests of load at their full size.
test-all: export VERBOT_TEST_ALL = 1
test-all: test
	$(MAKE) --no-print-directory soak

test-raced:
	$(GO_TEST) -race $$(go list ./... | grep -Ev '$(UNRACED)')

# verbot itself under the race detector, in the scripts that do most at once. RACED_SCRIPTS=. takes all.
RACED_SCRIPTS ?= ^(ask|mcp-command|oauth|pgx|proxy|reload|swap|tripwire)$$
test-raced-binary:
	$(GO_TEST) -run 'TestScripts/$(RACED_SCRIPTS)' ./e2e -race-binary

# The image of the tests' virtual machines. Its build mostly waits, so it runs beside other work.
test-image:
	$(GO_TEST) -run 'TestMachines/^$$' ./e2e

# BENCH takes flags, such as -only pgbench.
bench: build
	scripts/install-test-clients $(TOOLS) peers
	PATH="$(TOOLS)/bin:$$PATH:/usr/sbin" go run ./e2e/bench $(BENCH)
	go test -run '^$$' -bench Scale ./firewall ./proxy

# The tests of load at their full size.
soak:
	go test -count=1 -timeout 1h -v -run 'Soak|ManyOpenStreams|ReloadsUnderLoad' ./proxy -soak
	go test -run '^$$' -bench Tenfold ./proxy ./git

# Each fuzz test in turn, since go test takes one at a time. make test runs only their seeds.
FUZZTIME ?= 30s
fuzz:
	@set -e; for dir in $$(go list -f '{{.Dir}}' ./...); do \
		for name in $$(cat $$dir/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p'); do \
			echo "$$dir: $$name"; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) $$dir; \
		done; \
	done

lint: export GOGC = 400
lint: typecheck clients
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	PATH="$(TOOLS)/bin:$$PATH" golangci-lint run

typecheck:
	go vet ./...
	go build ./...
	GOOS=darwin GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' ./...
