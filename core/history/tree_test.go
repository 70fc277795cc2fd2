package history

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"

	"agentfs/core/transcript"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTitleSlugs(t *testing.T) {
	for title, want := range map[string]string{
		"Checkout button / z-index":     "checkout-button-z-index",
		"--rm $(it) 'now'; don't\n../*": "rm-it-now-dont",
		"修复 登录、Cafe\u0301 हिन्दी":       "修复-登录-café-हिन्दी",
		"\x1b[1mbold\u202e ❤\ufe0f":     "bold",
		strings.Repeat("seven77 ", 20):  strings.Repeat("seven77-", 5) + "seven77",
		strings.Repeat("𠀀", 100):        strings.Repeat("𠀀", 30),
	} {
		assert.Equal(t, want, titleSlug(title))
	}
}

func TestProjectNames(t *testing.T) {
	cwds := []string{"/a/shop", "/work/shop", "/x/work/shop", "", "/", "/a/.config", "/a/My App", `C:\src\game`, "/a/$", "/a/default"}
	var got []string
	for _, cwd := range cwds {
		got = append(got, projectNames(cwds)[cwd])
	}
	assert.Equal(t, []string{"shop", "work-shop", "work-shop~2", "default", "root", "config", "My-App", "game", "project", "a-default"}, got)
}

func TestFileNames(t *testing.T) {
	f := newFixture(t)
	f.add("01a2ae18-5ba0-7795-b181-e9dba74d9810", titleLine("Own title")+header+said("user", "ignored"))
	f.add("01a2ae18-5ba0-7795-b181-0000a74d9810", bom+titleLine("Own title")+header)
	f.add("my demo", titleLine("")+header+said("user", "/model")+message("user", `[{"type":"image","data":"`+encoded(3<<20)+`"},{"type":"text","text":"Fix it"}]`))
	f.add("named", header+said("user", "first")+`{"type":"session_info","name":"Later name"}`)
	f.add("silent", header+"torn\n")
	assert.Equal(t, []string{
		"shop/2026-03-04_fix-it_my-demo.md",
		"shop/2026-03-04_later-name_named.md",
		"shop/2026-03-04_own-title_a74d9810.md",
		"shop/2026-03-04_own-title_a74d9810~2.md",
		"shop/2026-03-04_untitled_silent.md",
	}, f.names())

	for _, file := range f.list("shop") {
		assert.Nil(t, file.Page.body.Load(), "listing rendered %s", file.Name)
	}
}

func TestNamesFollowWritesAtOnce(t *testing.T) {
	f := newFixture(t)
	f.add("s", header)
	doc, _ := f.open()
	session, err := f.catalog.Get("s")
	require.NoError(t, err)
	h, err := session.Transcript().Open(context.Background(), os.O_WRONLY|os.O_APPEND)
	require.NoError(t, err)
	defer h.Close()
	_, err = h.Pwrite(context.Background(), []byte(said("user", "Hello")), transcript.End)
	require.NoError(t, err)

	_, err = f.lookup("shop/2026-03-04_untitled_s.md")
	require.ErrorIs(t, err, syscall.ENOENT)
	same, err := f.lookup("shop/2026-03-04_hello_s.md")
	require.NoError(t, err)
	assert.Same(t, doc, same)

	require.NoError(t, session.Move(context.Background(), "/w/other"))
	assert.Equal(t, []string{"other/2026-03-04_hello_s.md"}, f.names())
	require.NoError(t, session.Remove(context.Background(), nil))
	assert.Empty(t, f.names())
}
