package sink_test

import (
	"fmt"
	"os"

	"agentfs/core/sink"
)

func Example() {
	// A run as short as this one never asks for its artifact.
	run := sink.New(func(string) (string, sink.Artifact, error) {
		file, err := os.OpenFile("0.bash.log", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		return "0", file, err
	})
	_, _ = fmt.Fprint(run, "50%\r100%\r\n\x1b[32mok\x1b[0m\n")
	run.Close()
	fmt.Printf("%s%s", run.Summary().Text(), run.Summary().JSON())
	// Output:
	// 50%
	// 100%
	// ok
	// {"output":"50%\n100%\nok\n","truncated":false,"totalLines":4,"totalBytes":12,"outputLines":4,"outputBytes":12}
}
