package integration

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestPackagedBinariesMount(t *testing.T) {
	m := harness.New(t, harness.Options{Env: []string{"CHECKOUT=" + harness.Checkout(t), "PLATFORM=" + runtime.GOOS + "-" + runtime.GOARCH}})
	m.Timeout *= 5 // for a cold build cache
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		value, err := exec.Command("go", "env", name).Output()
		require.NoError(t, err)
		m.Env = append(m.Env, name+"="+strings.TrimSpace(string(value)))
	}
	// The repository is made from the files as they are now, committed or not.
	m.Sh(`unset "${!GIT_@}" MAKEFLAGS VERSION
		git init -q --bare repo.git
		git --git-dir=repo.git --work-tree="$CHECKOUT" add -A
		git --git-dir=repo.git --work-tree="$CHECKOUT" -c user.name=test -c user.email=test@example.invalid commit -qm test
		git --git-dir=repo.git tag v9.9.9
		git clone -q "file://$WORK/repo.git" clone
		make -C clone install DESTDIR="$WORK/stage dir" PREFIX=/opt/x
		make -C clone dist PLATFORMS="$PLATFORM" DIST="$WORK/dist"
		(cd dist; sha256sum -c SHA256SUMS)
		tar -xzf "dist/agentfs-v9.9.9-$PLATFORM.tar.gz"
		mv clone/Makefile .; rm -rf clone`)
	assert.Equal(t, "./opt/x/bin/agentfs\n./opt/x/share/bash-completion/completions/agentfs\n"+
		"./opt/x/share/fish/vendor_completions.d/agentfs.fish\n./opt/x/share/zsh/site-functions/_agentfs\n",
		m.Sh(`cd "stage dir"; find . -type f | sort`))

	for _, binary := range []string{`"stage dir/opt/x/bin/agentfs"`, `"agentfs-v9.9.9-$PLATFORM/agentfs"`} {
		assert.Contains(t, m.Sh(binary+` version`), "agentfs v9.9.9 (")
		assert.Contains(t, m.Sh(`go version -m `+binary), "CGO_ENABLED=0")
		m.Sh(binary + ` mount --daemon "$MNT"`)
		assertMounted(t, m.Dir, m.Store)
		m.Sh(binary + ` unmount "$MNT"`)
	}
	assert.Empty(t, m.Sh(`HOME=/opt make uninstall DESTDIR="$WORK/stage dir" PREFIX='~/x' >/dev/null; find "stage dir" -type f`))
}
