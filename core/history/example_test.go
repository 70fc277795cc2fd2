package history_test

import (
	"fmt"
	"os"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/history"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "store")
	defer func() { _ = os.RemoveAll(dir) }()
	st, _ := store.Open(dir, store.Options{})
	defer st.Close()
	catalog := sessions.NewCatalog(st, blobstore.New(st))

	session, _ := catalog.Create("demo")
	transcript, _ := session.Transcript().Open(os.O_WRONLY)
	fmt.Fprintln(transcript, `{"type":"session","timestamp":"2026-03-04T09:30:00Z","cwd":"/srv/shop","model":"m"}`)
	fmt.Fprintln(transcript, `{"type":"message","message":{"role":"user","content":"Fix the cart"}}`)
	transcript.Close()

	files, _ := history.New(catalog).Files("shop")
	fmt.Println(files[0].Name)
	var text strings.Builder
	_ = history.Write(&text, sessions.Entry{Name: "demo", Session: session})
	for line := range strings.Lines(text.String()) {
		fmt.Println(strings.TrimSpace(line)) // the top is padded
	}
	// Output:
	// 2026-03-04_fix-the-cart_demo.md
	// # Session demo
	//
	// - Session: [demo](../../sessions/demo/)
	// - Directory: /srv/shop
	// - Started: 2026-03-04 09:30:00 UTC
	// - Models: m
	//
	// ## User
	//
	// Fix the cart
}
