package adopt

import "os"

// changeWatch signals nothing on macOS, where each watched directory and file
// would cost a descriptor. Its caller polls while a writer has a file open.
type changeWatch struct{}

func watchChanges() changeWatch             { return changeWatch{} }
func (changeWatch) add(*os.File)            {}
func (changeWatch) complete() bool          { return false }
func (changeWatch) signal() <-chan struct{} { return nil }
func (changeWatch) close()                  {}

func leaseCheck(*os.File) (hasWriter, known bool) { return false, false }
