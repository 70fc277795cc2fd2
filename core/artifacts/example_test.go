package artifacts_test

import (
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
	session, _ := catalog.Create("demo")

	pattern, _, _ := artifacts.OutputPattern("+Reviewer.md")
	output, _ := artifacts.Of(st, session).Allocate(pattern, os.O_WRONLY)
	fmt.Fprint(output.File, `{"findings":[{"title":"leak"}]}`)
	_ = output.File.Close()
	fmt.Println(output.Name)

	_ = artifacts.NewOutputIndex(st, catalog).Read(os.Stdout, "agent://0-Reviewer/findings/0/title", artifacts.ReadOptions{})
	// Output:
	// 0-Reviewer.md
	// leak
}
