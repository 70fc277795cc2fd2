package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// byteMeter shows progress on standard error: on a terminal as a bar, which
// appears once the total is known.
type byteMeter struct {
	label string
	// quietUntil hides the progress of work that ends sooner.
	quietUntil time.Time
	// logs prints a line every few seconds if standard error is not a terminal.
	logs bool

	bar *progressbar.ProgressBar
}

func (m *byteMeter) show(done, total int64) {
	switch {
	case total == 0 || time.Now().Before(m.quietUntil):
	case m.bar != nil:
		_ = m.bar.Set64(done)
	case term.IsTerminal(int(os.Stderr.Fd())):
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetDescription(m.label), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		_ = m.bar.Set64(done)
	case m.logs && done < total:
		fmt.Fprintf(os.Stderr, "%s: %s of %s\n", m.label, formatBytes(done), formatBytes(total))
		m.quietUntil = time.Now().Add(5 * time.Second)
	}
}

func (m *byteMeter) end() {
	if m.bar != nil {
		_ = m.bar.Clear()
		m.bar = nil
	}
}
