package maintenance_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"agentfs/core/maintenance"
	"agentfs/core/repo"
	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "store")
	defer func() { _ = os.RemoveAll(dir) }()
	r, err := repo.Open(dir, store.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer r.Close()
	if _, err := r.Blobs.Put([]byte("no session names this")); err != nil {
		log.Panic(err)
	}

	sweep, err := maintenance.PlanSweep(context.Background(), r, 0, 0)
	if err != nil {
		log.Panic(err)
	}
	removed, err := sweep.Apply(context.Background(), r)
	fmt.Println(len(removed), "blob of", removed[0].Size, "bytes", err)
	// Output: 1 blob of 21 bytes <nil>
}
