//go:build !amd64

package sink

func markGroups(marks []uint64, p []byte) (union uint64) { return markGroupsPortably(marks, p) }
