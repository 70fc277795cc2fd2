package jsontree

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func resolve(v Value, path string) (Node, error) {
	node := Node{Value: v}
	for i, name := range strings.Split(path, "/") {
		var err error
		if node, err = node.Value.Lookup(name, i == 0); err != nil {
			return Node{}, err
		}
	}
	return node, nil
}

func read(t *testing.T, v Value, path string) string {
	t.Helper()
	node, err := resolve(v, path)
	require.NoError(t, err)
	return content(t, node)
}

func TestQueryVectors(t *testing.T) {
	data, err := os.ReadFile("testdata/query.json")
	require.NoError(t, err)
	var vectors struct {
		Document json.RawMessage
		Cases    []struct {
			Query           string
			Value           json.RawMessage
			Absent, Invalid bool
		}
	}
	require.NoError(t, json.Unmarshal(data, &vectors))
	require.NotEmpty(t, vectors.Cases)
	root := parse(t, string(vectors.Document))
	for _, c := range vectors.Cases {
		node, err := root.Lookup("?q="+c.Query, true)
		switch {
		case c.Absent:
			require.ErrorIs(t, err, syscall.ENOENT, c.Query)
		case c.Invalid:
			require.ErrorIs(t, err, syscall.EINVAL, c.Query)
		default:
			require.NoError(t, err)
			require.JSONEq(t, string(c.Value), content(t, node), c.Query)
		}
	}
}

func TestLookup(t *testing.T) {
	root := parse(t, `{"a":{"b":["x\ny"]},"a.json":1,"a.b":2,"a/b":3,"a%2Fb":4,"5%":5,"":6,"..":7,"日本":8,"q\"'\\":9}`)
	for path, want := range map[string]string{
		"a/b/0": "x\ny", "a/b/0.json": `"x\ny"`, "a.b[0]": `"x\ny"`, ".a.b.[0]": `"x\ny"`, `['a']["b"].0`: `"x\ny"`,
		"a.json": "1", "a.json.json": "1", "a.b": "2", "a%2Fb": "3", `["a\u002fb"]`: "3", "a%252Fb": "4",
		"5%25": "5", "5%": "5", "%": "6", `[""]`: "6", "%2E%2E.json": "7", ".日本": "8", `['q"\'\\']`: "9", `["q\"'\\"]`: "9",
	} {
		require.Equal(t, want+"\n", read(t, root, path), path)
	}
	for want, paths := range map[syscall.Errno][]string{
		syscall.ENOENT: {
			"b", "a b", "a[", "%61", "%~0", "%~99", "a/b/1", "a/b/00", "a/b/+0", "a/b/-1", "a/b/0/0", "a/.b", "a/?q=.b", "a/[",
			".a.b[99999999999999999999]", `.a.b["0"]`, ".DS_Store",
		},
		syscall.EINVAL: {".a.", "..a", "[a]", "[-1]", `["a]`, `["\x"]`, "?q=a b", ".missing[", ".a[0]b"},
	} {
		for _, path := range paths {
			_, err := resolve(root, path)
			require.ErrorIs(t, err, want, path)
		}
	}
	_, err := Node{Value: root}.Bytes()
	require.ErrorIs(t, err, syscall.EISDIR)
}

func TestEntries(t *testing.T) {
	fits := strings.Repeat("k", 250)
	root := parse(t, `{"a":[],"a.json":1,".":{},"\u0000/%":1,"`+fits+`":[],"`+fits+`1":1,"`+fits+`2":2}`)
	require.Equal(t, []Entry{
		{"a", true}, {"a.json", false}, {"%2E", true}, {"%2E.json", false}, {"%00%2F%25", false},
		{fits, true}, {fits + ".json", false}, {fits[:200] + "%~5", false}, {fits[:200] + "%~6", false},
	}, root.Entries())
	require.Equal(t, "2\n", read(t, root, fits[:200]+"%~6"))
	require.Equal(t, "2\n", read(t, root, fits+"2"))
}

func quote(t *testing.T, s string) string {
	quoted, err := json.Marshal(s)
	require.NoError(t, err)
	return string(quoted)
}

func FuzzNames(f *testing.F) {
	f.Add("/", "%2F.json")
	f.Add("", ".json")
	f.Add(strings.Repeat("%", 90), strings.Repeat("%", 91))
	f.Fuzz(func(t *testing.T, first, second string) {
		checkDocument(t, "{"+quote(t, first)+":[1],"+quote(t, second)+":[2]}")
	})
}

func FuzzQuery(f *testing.F) {
	f.Add(`.a[ 0 ]['it\'s']`)
	f.Add(`?q=["\u0061"].0`)
	f.Fuzz(func(t *testing.T, q string) {
		_, err := parse(t, `{"a":[{"it's":1}]}`).Lookup(q, true)
		require.True(t, err == nil || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EINVAL), "%v", err)

		found, err := parse(t, "{"+quote(t, q)+":7}").Query("[" + quote(t, q) + "]")
		require.NoError(t, err)
		require.Equal(t, "7\n", indented(t, found))
	})
}
