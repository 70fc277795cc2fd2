package sessions_test

import (
	"context"
	"io"
	"os"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

func Example() {
	dir, _ := os.MkdirTemp("", "sessions")
	defer os.RemoveAll(dir)
	st, _ := store.Open(dir, store.Options{})
	defer st.Close()

	ctx := context.Background()
	session, _ := sessions.NewCatalog(st, blobstore.New(st)).Create(ctx, "demo")
	h, _ := session.Transcript().Open(ctx, os.O_RDWR|os.O_APPEND)
	defer h.Close()
	_, _ = h.Pwrite(ctx, []byte(`{"image_url":"data:image/gif;base64,R0lGODlh","partialJson":"{"}`+"\n"), transcript.End)

	_, _ = io.Copy(os.Stdout, io.NewSectionReader(transcript.ReaderAt(ctx, h.Pread), 0, 1024))
	_, _ = io.Copy(os.Stdout, io.NewSectionReader(transcript.ReaderAt(ctx, h.PreadText), 0, 1024))
	// Output:
	// {"image_url":"data:image/gif;base64,R0lGODlh"}
	// {"image_url":"blob:sha256:9ea2b262119b3c70ab31ae4e52035bdd4653c06724eff37e16c950b42915158b"}
}
