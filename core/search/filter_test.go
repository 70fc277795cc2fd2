package search

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func toolCall(tool, file string, failed bool) string {
	return fmt.Sprintf(`{"role":"assistant","content":[{"type":"toolCall","id":"1","name":%q,"arguments":{"path":%s}}]}
{"role":"toolResult","timestamp":"2026-03-04T06:00:00Z","toolCallId":"1","isError":%t}
`, tool, quote(file), failed)
}

func TestFilters(t *testing.T) {
	f := newFixture(t)
	f.add("edits", toolCall("edit", "src/cart.go", false)+`{"role":"user","timestamp":"2026-03-09T00:00:00Z","content":"more"}`+"\n")
	f.add("fails", toolCall("edit", "src/cart.go", true))
	f.add("retries", toolCall("edit", "/w/lib/cart.go", true)+toolCall("write", "../lib/cart.go", false))
	f.add("reads", toolCall("read", "src/cart.go", false)+toolCall("edit", "mycart.go", false))
	f.add("windows", toolCall("edit", `C:\w\cafe`+"\u0301"+`\x.go`, false))
	day := func(n int) time.Time { return time.Date(2026, 3, n, 0, 0, 0, 0, time.UTC) }
	for filter, want := range map[Filter]string{
		{Edited: "cart.go"}:                  "edits retries",
		{Edited: "./src/cart.go"}:            "edits",
		{Edited: "/w/shop/src/cart.go"}:      "edits",
		{Edited: "café/x.go"}:                "windows",
		{Edited: "src"}:                      "",
		{Edited: "cart.go", Since: day(5)}:   "edits",
		{Edited: "cart.go", Agent: "claude"}: "",
		{Since: day(6), Until: day(7)}:       "edits",
		{Since: day(10)}:                     "",
		{Until: day(4)}:                      "",
		{Until: day(5)}:                      "edits fails reads retries windows",
	} {
		all, err := f.tree.Conversations(t.Context())
		require.NoError(t, err)
		kept, err := filter.Apply(t.Context(), f.tree, all, nil)
		require.NoError(t, err)
		var ids []string
		for _, c := range kept {
			ids = append(ids, c.ID)
		}
		slices.Sort(ids)
		assert.Equal(t, want, strings.Join(ids, " "), "%+v", filter)
	}
	assert.ErrorIs(t, Filter{Since: day(2), Until: day(1)}.Check(), syscall.EINVAL)
}
