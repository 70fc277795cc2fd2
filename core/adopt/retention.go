package adopt

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

const defaultCleanupDays = 30

// retentionNote says when Claude Code will delete the transcripts of its
// directory dir, which are listed in all. It is "" if that is decades away.
func retentionNote(dir Dir, all *listing, now time.Time) string {
	home, days := filepath.Dir(dir.Path), int64(defaultCleanupDays)
	if set := setting(home, "cleanupPeriodDays"); set.Exists() {
		days = set.Int()
	}
	if dir.agent != "claude" || days > 20*365 {
		return ""
	}
	var oldest time.Time
	for _, it := range all.files {
		if strings.HasSuffix(it.names[0], ".jsonl") && (oldest.IsZero() || it.Mtime.Before(oldest)) {
			oldest = it.Mtime
		}
	}
	var first string
	if due := oldest.AddDate(0, 0, int(days)); due.After(now) {
		first = ", the first on " + due.Format(time.DateOnly)
	} else if !oldest.IsZero() {
		first = ", the first when it next starts"
	}
	return fmt.Sprintf("Claude Code deletes sessions that have been idle for %d days%s.\n"+
		`To keep them, set "cleanupPeriodDays": 36500 in %s.`, days, first, filepath.Join(home, "settings.json"))
}
