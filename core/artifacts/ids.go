package artifacts

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"agentfs/core/sink"
	"agentfs/core/store"
)

const (
	logSuffix   = ".log"
	maxToolName = 64
)

var unsafeInTool = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func toolName(tool string) string {
	tool = unsafeInTool.ReplaceAllString(tool, "_")
	return cmp.Or(strings.Trim(tool[:min(len(tool), maxToolName)], "_"), "tool")
}

// isNumber reports whether name is all digits, as an artifact's id is.
func isNumber(name string) bool { return name != "" && strings.Trim(name, "0123456789") == "" }

// leadingNumber reads the digits before sep.
func leadingNumber(name, sep string) (n int64, rest string, ok bool) {
	digits, rest, found := strings.Cut(name, sep)
	if !found || !isNumber(digits) {
		return 0, "", false
	}
	n, err := strconv.ParseInt(digits, 10, 63) // so that the next one has room
	return n, rest, err == nil
}

// artifactNumber reads the n of <n>.<tool>.log, <n>.shot.png and the like.
func artifactNumber(name string) (int64, bool) {
	n, _, ok := leadingNumber(name, ".")
	return n, ok
}

// isArtifact reports whether name has the form <n>.<tool>.log.
func isArtifact(name string) bool {
	_, rest, ok := leadingNumber(name, ".")
	return ok && strings.HasSuffix(rest, logSuffix)
}

// namePattern is a file name with a number still to be filled in.
type namePattern struct {
	before, after string
	output        bool
}

// toolPattern returns the pattern of a tool's artifacts, <n>.<tool>.log.
func toolPattern(tool string) namePattern {
	return namePattern{after: "." + toolName(tool) + logSuffix}
}

// artifactPattern reads a name like +.bash.log. ok is false for a name that does
// not start with the plus.
func artifactPattern(name string) (p namePattern, ok bool, err error) {
	rest, ok := strings.CutPrefix(name, "+")
	if !ok {
		return p, false, nil
	}
	if !strings.HasPrefix(rest, ".") || strings.Contains(rest, "/") {
		return p, true, store.Errorf(syscall.EINVAL, "a new artifact is named like +.bash.log")
	}
	if tool, isLog := strings.CutSuffix(rest, logSuffix); isLog {
		return toolPattern(strings.TrimPrefix(tool, ".")), true, nil
	}
	return namePattern{after: rest}, true, nil
}

// outputPattern reads a name like +Reviewer.md or 0-Plan.+Scout.md. ok is false
// for a name with no plus at its start or after a dot.
func outputPattern(name string) (p namePattern, ok bool, err error) {
	at := strings.Index("."+name, ".+")
	if at < 0 {
		return p, false, nil
	}
	rest := name[at+1:]
	if rest == "" || rest[0] == '.' || strings.Contains(rest, ".+") || strings.Contains(name, "/") {
		return p, true, store.Errorf(syscall.EINVAL, "a new output is named like +Reviewer.md or 0-Plan.+Scout.md")
	}
	return namePattern{before: name[:at], after: "-" + rest, output: true}, true, nil
}

// taken returns the number that an existing name uses up in the pattern's count.
func (p namePattern) taken(name string) (int64, bool) {
	if !p.output {
		return artifactNumber(name)
	}
	rest, ok := strings.CutPrefix(name, p.before)
	n, _, numbered := leadingNumber(rest, "-")
	return n, ok && numbered
}

// allocation is a new, empty file with the next number.
type allocation struct {
	File   *store.File
	Name   string
	Number string
}

// allocate creates the file with the pattern's next number, and opens it with the
// flags of os.OpenFile. No two agentfs processes hand out one number.
func (f Folder) allocate(ctx context.Context, p namePattern, flag int) (a allocation, err error) {
	err = f.creating(ctx, ".", func(stored string) (err error) {
		a, err = allocateIn(ctx, f.dir, stored, p, flag)
		return err
	})
	return a, err
}

// spillTimeout is how long a tool's output waits for another process's lock. The
// wait belongs to no one request, so nothing else could end it.
const spillTimeout = 10 * time.Second

// Spill returns the opener of the artifact for one run of a tool.
func (f Folder) Spill(tool string) sink.Opener {
	const flag = os.O_WRONLY | os.O_APPEND
	var made allocation // guarded by the sink's lock
	return func(id string) (_ string, _ sink.Artifact, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), spillTimeout)
		defer cancel()
		if id == "" {
			made, err = f.allocate(ctx, toolPattern(tool), flag)
		} else {
			made.File, err = f.openStored(made.Name, flag)
		}
		if err != nil {
			f.store.Log().Warn("a tool's full output is not saved", "session", f.session.ID(), "tool", tool, "cause", err)
			return "", nil, err
		}
		return made.Number, made.File, nil
	}
}

func allocateIn(ctx context.Context, dir *store.Dir, folder string, p namePattern, flag int) (allocation, error) {
	unlock, err := dir.Lock(ctx, folder)
	if err != nil {
		return allocation{}, err
	}
	defer unlock()
	entries, err := dir.ReadDir(folder)
	if err != nil {
		return allocation{}, err
	}
	next, used := int64(0), map[int64]bool{}
	for _, e := range entries {
		n, ok := p.taken(e.Name)
		if ok && (p.output || isArtifact(e.Name)) {
			next = max(next, n+1)
		} else if ok { // a name like 2024.csv uses its number, and does not move the count
			used[n] = true
		}
	}
	for ; ; next++ {
		if used[next] {
			continue
		}
		a := allocation{Number: strconv.FormatInt(next, 10)}
		a.Name = p.before + a.Number + p.after
		a.File, err = dir.OpenFile(path.Join(folder, a.Name), flag|os.O_CREATE|os.O_EXCL)
		if !errors.Is(err, fs.ErrExist) {
			return a, err
		}
	}
}

// Artifact returns the name of the file behind artifact://<id>.
func (f Folder) Artifact(id string) (string, error) {
	if !isNumber(id) {
		return "", store.Errorf(syscall.EINVAL, "an artifact's id is numeric, and %q is not", id)
	}
	entries, err := f.entries()
	if errors.Is(err, fs.ErrNotExist) {
		return "", errNoFolder
	} else if err != nil {
		return "", err
	}
	want, err := strconv.ParseInt(id, 10, 64)
	var numbers []int64
	var found string
	for _, e := range entries {
		if n, ok := artifactNumber(e.Name); ok && e.Type.IsRegular() {
			// Other programs count only logs, so a log may share its number, and then has it.
			if err == nil && n == want && (found == "" || !isArtifact(found) && isArtifact(e.Name)) {
				found = e.Name
			}
			numbers = append(numbers, n)
		}
	}
	if found != "" {
		return found, nil
	}
	slices.Sort(numbers)
	var available []string
	for _, n := range slices.Compact(numbers) {
		available = append(available, strconv.FormatInt(n, 10))
	}
	return "", errNotFound(id, available)
}

var errNoFolder = store.Errorf(syscall.ENOENT, "No artifacts directory found")

func errNotFound(id string, available []string) error {
	const shown = 50
	if more := len(available) - shown; more > 0 {
		available = append(available[:shown:shown], "and "+strconv.Itoa(more)+" more")
	}
	return store.Errorf(syscall.ENOENT, "Not found: %s (available: %s)", id, cmp.Or(strings.Join(available, ", "), "none"))
}
