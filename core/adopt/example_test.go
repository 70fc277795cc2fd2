package adopt_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"agentfs/core/adopt"
)

func ExampleEstimate() {
	dir, _ := os.MkdirTemp("", "sessions")
	defer os.RemoveAll(dir)
	line := `{"data":"` + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("PNG"), 100_000)) + "\"}\n"
	for _, name := range []string{"session.jsonl", "fork.jsonl"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.Repeat(line, 5)), 0o600); err != nil {
			log.Panic(err)
		}
	}

	dirs, err := adopt.Dirs(dir)
	if err != nil {
		log.Panic(err)
	}
	forecast, err := adopt.Estimate(dirs, func(done, total int64) {})
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%d files of %d bytes would take %d\n", forecast.Files, forecast.Bytes, forecast.Disk)
	// Output: 2 files of 4000120 bytes would take 311296
}
