package harness

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// recorder notes a failure in place of failing the test.
type recorder struct {
	*testing.T
	failed bool
}

func (r *recorder) Errorf(string, ...any) { r.failed = true }
func (r *recorder) Fatalf(string, ...any) { r.failed = true }

func TestShNoticesHiddenFailures(t *testing.T) {
	for script, fails := range map[string]bool{
		`test -z "$(ls absent)"`:            true,
		`echo "$(false; true)"`:             true,
		`cmp <(cat absent) /dev/null`:       true,
		`{ false; } & wait`:                 true,
		`false | true`:                      true,
		`test -z "$(false || true)"`:        false,
		`if test -n "$(false)"; then :; fi`: false,
	} {
		r := &recorder{T: t}
		New(r, Options{}).Sh(script)
		assert.Equal(t, fails, r.failed, script)
	}
}

func TestShFailsRejectsAFaultyScript(t *testing.T) {
	for script, faulty := range map[string]bool{`true`: true, `no-such-tool`: true, `echo $UNSET`: true, `echo (`: true, `ls absent`: false} {
		r := &recorder{T: t}
		New(r, Options{}).ShFails(script)
		assert.Equal(t, faulty, r.failed, script)
	}
}
