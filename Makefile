PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.release=$(VERSION)'
TAGS = stress,interop
LINT_VERSION = v2.15.0
GOLANGCI_LINT ?= .cache/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: build test lint vet

build:
	$(BUILD) -o bin/agentfs ./cmd/agentfs

test:
	go test -race -timeout 30m ./...
	AGENTFS_PORTABLE=1 go test -race -timeout 30m -count=1 ./integration/

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run

.cache/golangci-lint-%/golangci-lint:
	GOBIN="$$PWD/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*

vet:
	go vet -tags $(TAGS) ./...
	for arch in arm64 amd64; do \
		GOOS=darwin GOARCH=$$arch go vet -tags $(TAGS) ./... && \
		GOOS=darwin GOARCH=$$arch $(BUILD) -o /dev/null ./cmd/agentfs || exit; \
	done
