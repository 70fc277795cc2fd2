package artifacts_test

import (
	"context"
	"fmt"
	"os"

	"agentfs/core/artifacts"
	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "artifacts")
	defer os.RemoveAll(dir)
	st, _ := store.Open(dir, store.Options{})
	defer st.Close()
	catalog := sessions.NewCatalog(st, blobstore.New(st))
	ctx := context.Background()
	session, _ := catalog.Create(ctx, "demo")

	output, name, _ := artifacts.Of(st, session).Create(ctx, artifacts.OutputsPart, "+Reviewer.md", os.O_WRONLY)
	_, _ = output.Pwrite(ctx, []byte(`{"findings":[{"title":"leak"}]}`), 0)
	_ = output.Close()
	fmt.Println(name)

	_ = artifacts.NewOutputIndex(st, catalog).Read(os.Stdout, "agent://0-Reviewer/findings/0/title", artifacts.ReadOptions{})
	// Output:
	// 0-Reviewer.md
	// leak
}
