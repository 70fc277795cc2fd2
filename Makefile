PREFIX ?= /usr/local
# zsh and sh leave the tilde in `make PREFIX=~/.local` as it is.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
DIST ?= dist
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.release=$(VERSION)'
SOURCES = go.mod go.sum $(shell find cmd core fs -name '*.go') $(wildcard cmd/agentfs/completions/*)
RACE_TEST = GORACE=atexit_sleep_ms=0 go test -race -timeout 1h
TAGS = stress,interop,machines,vm
LINT_VERSION = v2.15.0
GOLANGCI_LINT ?= .cache/golangci-lint-$(LINT_VERSION)/golangci-lint

BIN = $(DESTDIR)$(PREFIX)/bin
BASH_COMPLETIONS = $(DESTDIR)$(PREFIX)/share/bash-completion/completions
ZSH_COMPLETIONS = $(DESTDIR)$(PREFIX)/share/zsh/site-functions
FISH_COMPLETIONS = $(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d

.PHONY: build install uninstall dist demo tools test test-full test-machines test-stress test-interop test-vm bench lint vet clean

build:
	$(BUILD) -o bin/agentfs ./cmd/agentfs

# A file target, so that `make && sudo make install` needs no Go on root's PATH.
bin/agentfs: $(SOURCES)
	$(BUILD) -o $@ ./cmd/agentfs

install: bin/agentfs
	mkdir -p "$(BIN)" "$(BASH_COMPLETIONS)" "$(ZSH_COMPLETIONS)" "$(FISH_COMPLETIONS)"
	install -m 755 bin/agentfs "$(BIN)/agentfs"
	install -m 644 cmd/agentfs/completions/bash "$(BASH_COMPLETIONS)/agentfs"
	install -m 644 cmd/agentfs/completions/zsh "$(ZSH_COMPLETIONS)/_agentfs"
	install -m 644 cmd/agentfs/completions/fish "$(FISH_COMPLETIONS)/agentfs.fish"

uninstall:
	rm -f "$(BIN)/agentfs" "$(BASH_COMPLETIONS)/agentfs" "$(ZSH_COMPLETIONS)/_agentfs" "$(FISH_COMPLETIONS)/agentfs.fish"

dist:
	mkdir -p "$(DIST)"
	set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	for platform in $(PLATFORMS); do \
		name=agentfs-$(VERSION)-$$platform; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD) -o "$$stage/$$name/agentfs" ./cmd/agentfs; \
		cp -R README.md docs cmd/agentfs/completions "$$stage/$$name/"; \
		tar -C "$$stage" -czf "$(DIST)/$$name.tar.gz" "$$name"; \
	done
	cd "$(DIST)" && $$(command -v sha256sum || echo shasum -a 256) agentfs-$(VERSION)-*.tar.gz > SHA256SUMS

demo: build
	@.ci/tools jq
	@integration/demo.sh bin/agentfs

tools:
	@.ci/tools

test: tools
	go test -timeout 30m ./...
	$(RACE_TEST) $$(.ci/concurrent-tests)

test-full: tools
	AGENTFS_PORTABLE=0 $(RACE_TEST) ./...
	AGENTFS_PORTABLE=1 $(RACE_TEST) ./integration/
	$(MAKE) test-machines

test-machines: tools
	@.ci/tools mfsmaster mfschunkserver mfsmount unshare ip
	go test -tags machines -timeout 30m ./integration/ -run Machines

test-stress: tools
	@.ci/tools mkfs.ext4
	go test -tags stress -timeout 2h -count=1 ./integration/ -run Stress

test-interop:
	@.ci/tools fusermount3 sqlite3 unshare ip
	go test -tags interop -timeout 1h -count=1 ./integration/interop/

test-vm:
	@.ci/tools qemu-system-x86_64 debootstrap cpio mkfs.ext4
	go test -tags vm -timeout 2h -count=1 -v ./integration/vm/

bench:
	go run ./integration/bench $(BENCHFLAGS)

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

clean:
	rm -rf bin dist .cache
