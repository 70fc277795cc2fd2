package maintenance_test

import (
	"fmt"
	"log"
	"os"

	"agentfs/core/blobstore"
	"agentfs/core/maintenance"
	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "store")
	defer func() { _ = os.RemoveAll(dir) }()
	st, err := store.Open(dir, store.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer st.Close()
	if _, err := blobstore.New(st).Put([]byte("no session names this")); err != nil {
		log.Panic(err)
	}

	sweep, err := maintenance.PlanSweep(st, 0)
	if err != nil {
		log.Panic(err)
	}
	removed, err := sweep.Apply(st)
	fmt.Println(len(removed), "blob of", removed[0].Size, "bytes", err)
	// Output: 1 blob of 21 bytes <nil>
}
