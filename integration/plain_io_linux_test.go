package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestBirthTimes(t *testing.T) {
	if !harness.KernelAtLeast(t, 6, 6) {
		t.Skip("FUSE has birth times from Linux 6.6")
	}
	m := harness.Mount(t, harness.Options{})
	assert.Empty(t, m.Sh(`start=$(($(date +%s) - 1)); mkdir sessions/s files/d; echo x > blobs/x
		files="files/d/a files/d/a.jsonl sessions/s/session.jsonl sessions/s/artifacts/a sessions/s/agent/a.jsonl"
		for f in $files; do echo {} > $f; done
		stat -c '%W %n' $(find .) .status | awk -v start=$start '$1 < start - 60'
		before=$(stat -c %w $files); for f in $files; do echo {} >> $f; done; touch -d @1000000000 $files
		test "$before" = "$(stat -c %w $files)"`))
}

func TestASetgidDirectoryIsInherited(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	const script = `umask 022; mkdir d; chgrp $(if [ $(id -u) = 0 ]; then echo 4242; else id -G | awk '{print $NF}'; fi) d; chmod g+s d
		mkdir -p d/e/f plain; echo {} > d/e/a; echo {} > d/e/a.jsonl; ln -s a d/e/link; find * -printf '%p %m %G\n' | sort`
	assert.Equal(t, m.Sh(`mkdir $WORK/disk; cd $WORK/disk; `+script), m.Sh(`cd files; `+script))
}
