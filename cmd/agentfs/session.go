package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

const idHelp = "An ID may be shortened to any unique start or end."

func newCatalog(st *store.Store) *sessions.Catalog { return sessions.NewCatalog(st, blobstore.New(st)) }

// changeSession calls change with the session that the first argument names.
func changeSession(c *cli.Context, change func(*sessions.Session) error) error {
	dir, err := storeDir(c)
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil { // a mistyped store must not be created
		return fmt.Errorf("no store: %w", err)
	}
	st, err := openStore(c, false)
	if err != nil {
		return err
	}
	defer st.Close()
	entry, err := newCatalog(st).Resolve(c.Args().First())
	if err != nil {
		return err
	}
	return change(entry.Session)
}

// workingDir makes dir absolute. Shells leave the ~ of --cwd=~/a for the catalog to expand.
func workingDir(dir string) (string, error) {
	if strings.HasPrefix(dir+"/", "~/") {
		return dir, nil
	}
	return filepath.Abs(dir)
}

func printID(c *cli.Context, s *sessions.Session) error {
	_, err := fmt.Fprintln(c.App.Writer, printable(s.ID()))
	return err
}
