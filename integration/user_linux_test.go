package integration

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// becomeNobody runs $SCRIPT as nobody, in a mount namespace whose /dev/fuse is
// open to all, as a workstation's is. The machine's own device stays as it is.
const becomeNobody = `
	umount -a -c -l -t fuse.agentfs 2>/dev/null || true # these copies would keep other tests' daemons alive, and may go meanwhile
	mount -t tmpfs scratch "$WORK"; cd "$WORK"
	mknod -m 666 fuse c 10 229; mount --bind fuse /dev/fuse
	chmod 711 ..
	install -m 755 "$(command -v agentfs)" agentfs
	install -d -o nobody home; cd home
	eval "$SETUP"
	HOME=$PWD PATH=$WORK:$PATH exec setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups bash -euo pipefail -c "$SCRIPT"`

// asOrdinaryUser runs a script without privileges, after setup has run as root.
func asOrdinaryUser(t *testing.T, setup, script string) harness.Result {
	t.Helper()
	m := harness.New(t, harness.Options{Env: []string{"NAME=" + awkwardName, "SETUP=" + setup, "SCRIPT=" + script, "BECOME=" + becomeNobody}})
	if os.Geteuid() != 0 {
		return m.Try(script)
	}
	return m.Try(`unshare --mount --propagation private bash -euo pipefail -c "$BECOME"`)
}

func TestOrdinaryUser(t *testing.T) {
	r := asOrdinaryUser(t, "", `
		test "$(id -u)" != 0
		m="$PWD/m $NAME"; export AGENTFS_STORE="$PWD/s $NAME"
		trap 'agentfs unmount --force "$m" 2>/dev/null || true' EXIT
		start() { pid=$(agentfs mount --daemon "$m" "$@" | awk '/^Process/ { print $2 }'); }
		fails() { if "$@" 2>&1; then echo "$* succeeded" >&2; exit 1; fi; }

		start
		mkdir "$m/sessions/a"; echo '{"n":1}' >> "$m/sessions/a/session.jsonl"
		fails agentfs mount "$m" | grep -F "already mounted, with the store $AGENTFS_STORE" >/dev/null

		kill -KILL $pid
		while ls "$m/sessions" >/dev/null 2>&1; do sleep 0.02; done
		start --read-only
		cat "$m/sessions/a/session.jsonl"
		fails mkdir "$m/sessions/b" | grep -o 'Read-only file system'

		exec 3<"$m"
		fails agentfs unmount "$m" | grep -oe busy -e --force
		agentfs unmount --force "$m"
		exec 3<&-

		start
		exec 3<"$m"
		kill $pid
		while test -e "$m/sessions"; do sleep 0.02; done

		start
		agentfs unmount "$m"
		rmdir "$m"`)
	assert.Equal(t, harness.Result{Stdout: "{\"n\":1}\nRead-only file system\nbusy\n--force\n"}, r)

	if os.Geteuid() != 0 {
		return // only root can take FUSE away
	}
	for setup, advice := range map[string]string{
		`mount --bind /dev/null "$(command -v fusermount3)"`: "install the fuse3 package",
		`chmod 600 ../fuse`: "open /dev/fuse: permission denied",
	} {
		r := asOrdinaryUser(t, setup, `agentfs mount --store s m || ls -A`)
		assert.Contains(t, r.Stderr, advice)
		assert.Empty(t, r.Stdout)
	}
}

func TestARedactionOutlastsAnAppendToAReadOnlyCopy(t *testing.T) {
	r := asOrdinaryUser(t, "", `
		export AGENTFS_STORE=$PWD/store
		mkdir logs; echo '{"a":"sk-leaked-123"}' > logs/a.jsonl; chmod 444 logs/a.jsonl
		agentfs import --as logs ./logs >/dev/null
		echo sk-leaked-123 | agentfs redact --apply >/dev/null
		chmod 644 logs/a.jsonl; echo '{"b":1}' >> logs/a.jsonl
		agentfs import --as logs ./logs >/dev/null
		ls store/.agentfs/files/logs
		grep -rho -e 'sk-leaked-123' -e 'XXXXXXXXXXXXX' -e '{"b":1}' store/.agentfs/files`)
	assert.Equal(t, harness.Result{Stdout: "a.jsonl\nXXXXXXXXXXXXX\n{\"b\":1}\n"}, r)
}
