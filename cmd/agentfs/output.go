package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// outputErr is the first failure to write to standard output. main reports it.
var outputErr error

// printRaw writes text to standard output as it is. The caller has made it printable.
func printRaw(text string) {
	_, err := os.Stdout.WriteString(text)
	outputErr = cmp.Or(outputErr, err)
}

// printLine writes one printable line to standard output.
func printLine(format string, args ...any) { printRaw(printable(fmt.Sprintf(format, args...)) + "\n") }

// printNote writes one printable line to standard error.
func printNote(format string, args ...any) {
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}

func warn(message string) { printNote("agentfs: warning: %s", message) }

// printJSON prints the result of a command with --json. It also escapes the control
// codes that JSON may hold as they are.
func printJSON(result any) {
	text, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		outputErr = cmp.Or(outputErr, err)
		return
	}
	var safe strings.Builder
	for _, r := range string(text) {
		if r > '~' && isControl(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	printRaw(safe.String() + "\n")
}

func plural(count int, noun string) string { return english.Plural(count, noun, "") }

func formatBytes(n int64) string {
	if n < 0 {
		return "-" + humanize.Bytes(uint64(-n))
	}
	return humanize.Bytes(uint64(n))
}

func amount(files int, bytes int64) string {
	return fmt.Sprintf("%s (%s)", plural(files, "file"), formatBytes(bytes))
}
