package files_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log"
	"os"

	"agentfs/core/files"
	"agentfs/core/store"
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
	f, err := tree.OpenFile("rollout.jsonl", os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		log.Panic(err)
	}
	defer f.Close()

	image := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("PNG"), 100_000))
	for range 10 {
		if _, err := f.Append([]byte(`{"url":"data:image/png;base64,` + image + "\"}\n")); err != nil {
			log.Panic(err)
		}
	}

	start := make([]byte, 38)
	_, _ = f.ReadAt(start, 0)
	fmt.Printf("%s\n", start)
	_ = files.Walk(st, nil, func(r files.Report) error {
		fmt.Printf("%s presents %d bytes from %d KB and %d blob\n", r.Name, r.Size, r.Stamp.Size/1000, len(r.Blobs))
		return nil
	})
	// Output:
	// {"url":"data:image/png;base64,UE5HUE5H
	// files/rollout.jsonl presents 4000330 bytes from 1 KB and 1 blob
}
