package sink

// markGroups is markGroupsPortably in SSE2, which every amd64 processor has.
//
//go:noescape
func markGroups(marks []uint64, p []byte) (union uint64)
