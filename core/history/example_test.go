package history_test

import (
	"context"
	"fmt"
	"os"
	"strings"

	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "store")
	defer func() { _ = os.RemoveAll(dir) }()
	r, _ := repo.Open(dir, store.Options{})
	defer r.Close()

	session, _ := r.Sessions.Create(context.Background(), "demo")
	h, _ := session.Transcript().Open(context.Background(), os.O_WRONLY)
	_, _ = h.Append(context.Background(), []byte(`{"type":"session","id":"demo","timestamp":"2026-03-04T09:30:00Z","cwd":"/srv/shop","model":"m"}`+"\n"))
	_, _ = h.Append(context.Background(), []byte(`{"type":"message","message":{"role":"user","content":"Fix the cart"}}`+"\n"))
	_ = h.Close()

	tree := history.Open(r, history.Options{})
	defer tree.Close()
	found, _ := tree.Resolve(context.Background(), "demo")
	fmt.Println(found.Path)
	var text strings.Builder
	_ = found.Page.Print(context.Background(), &text, history.Full, 0)
	for line := range strings.Lines(strings.ReplaceAll(text.String(), r.Store.Path(), "STORE")) {
		fmt.Println(strings.TrimSpace(line)) // the top is padded
	}
	// Output:
	// history/shop/2026-03-04_fix-the-cart_demo.md
	// # Fix the cart
	//
	// - Session: [demo](../../sessions/demo/)
	// - Agent: oh-my-pi
	// - Directory: /srv/shop
	// - Started: 2026-03-04 09:30:00 UTC
	// - Transcript: [session.jsonl](../../sessions/demo/session.jsonl)
	// - Resume: `agentfs resume demo --store STORE`
	// - Models: m
	//
	// ## User
	//
	// Fix the cart
}
