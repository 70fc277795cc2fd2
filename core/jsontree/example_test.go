package jsontree_test

import (
	"fmt"
	"log"

	"agentfs/core/jsontree"
)

func Example() {
	root, err := jsontree.Parse([]byte(`{"findings":[{"title":"leak"}],"src/a.go":1.50}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(root.Entries())
	for _, name := range []string{"src%2Fa.go", ".findings[0]"} {
		node, err := root.Lookup(name, true)
		if err != nil {
			log.Fatal(err)
		}
		content, err := node.Bytes()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s", content)
	}
	// Output:
	// [{findings true} {findings.json false} {src%2Fa.go false}]
	// 1.50
	// {
	//   "title": "leak"
	// }
}
