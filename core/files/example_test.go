package files_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"log"
	"os"

	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

func Example() {
	dir, _ := os.MkdirTemp("", "store")
	defer os.RemoveAll(dir)
	st, err := store.Open(dir, store.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer st.Close()
	tree, err := files.Open(st)
	if err != nil {
		log.Panic(err)
	}
	ctx := context.Background()
	f, _, err := tree.Root().OpenChild(ctx, "rollout.jsonl", os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		log.Panic(err)
	}
	defer f.Close()

	image := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("PNG"), 100_000))
	for range 10 {
		if _, err := f.Pwrite(ctx, []byte(`{"url":"data:image/png;base64,`+image+"\"}\n"), transcript.End); err != nil {
			log.Panic(err)
		}
	}

	start := make([]byte, 38)
	_, _ = f.Pread(ctx, start, 0)
	fmt.Printf("%s\n", start)
	info, _ := f.Stat(ctx)
	disk, _ := files.Usage(ctx, st, ".")
	fmt.Printf("%d KB take %d KB of disk\n", info.Size/1000, disk/1000)
	// Output:
	// {"url":"data:image/png;base64,UE5HUE5H
	// 4000 KB take 307 KB of disk
}
