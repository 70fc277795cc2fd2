package sessions_test

import (
	"fmt"
	"io"
	"os"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "sessions")
	defer os.RemoveAll(dir)
	st, _ := store.Open(dir, store.Options{})
	defer st.Close()

	session, _ := sessions.NewCatalog(st, blobstore.New(st)).Create("demo")
	h, _ := session.Transcript().Open(os.O_RDWR | os.O_APPEND)
	defer h.Close()
	fmt.Fprintln(h, `{"image_url":"data:image/gif;base64,R0lGODlh","partialJson":"{"}`)

	_, _ = io.Copy(os.Stdout, io.NewSectionReader(h, 0, 1024))
	_, _ = io.Copy(os.Stdout, io.NewSectionReader(h.Stored(), 0, 1024))
	// Output:
	// {"image_url":"data:image/gif;base64,R0lGODlh"}
	// {"image_url":"blob:sha256:9ea2b262119b3c70ab31ae4e52035bdd4653c06724eff37e16c950b42915158b"}
}
