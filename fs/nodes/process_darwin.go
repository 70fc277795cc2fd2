package nodes

// processOf has nothing to do, since macFUSE names the process.
func processOf(caller int) int { return caller }
