package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// hardware describes the machine, and the filesystem that dir is on.
func hardware(dir string) string {
	field := func(file, name string) string {
		text, _ := os.ReadFile(file) // what cannot be read is unknown
		if match := regexp.MustCompile(name + `\s*:\s*(.*)`).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return "unknown"
	}
	var kib int
	_, _ = fmt.Sscan(field("/proc/meminfo", "MemTotal"), &kib)
	var system unix.Utsname
	_ = unix.Uname(&system)
	filesystem, longest := "unknown filesystem", 0
	mounts, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(dir))
	for _, m := range mounts {
		if len(m.Mountpoint) >= longest {
			filesystem, longest = m.FSType, len(m.Mountpoint)
		}
	}
	return fmt.Sprintf("%s, %d cores, %.0f GiB, Linux %s, %s, %s", field("/proc/cpuinfo", "model name"), runtime.NumCPU(),
		float64(kib)/(1<<20), unix.ByteSliceToString(system.Release[:]), filesystem, runtime.Version())
}

// processorTime is in clock ticks since boot.
type processorTime struct{ busy, stolen int }

func readProcessorTime() processorTime {
	text, _ := os.ReadFile("/proc/stat") // what cannot be read is unknown
	var user, nice, system, idle, iowait, irq, softirq, steal int
	_, _ = fmt.Sscanf(string(text), "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal)
	return processorTime{user + nice + system + irq + softirq, steal}
}

// stolenSince tells how far a virtual machine's neighbours disturbed the run.
func (t processorTime) stolenSince(before processorTime) string {
	busy, stolen := t.busy-before.busy, t.stolen-before.stolen
	if stolen == 0 {
		return ""
	}
	return fmt.Sprintf("The hypervisor withheld %d%% of the processor time that was asked for.", 100*stolen/(busy+stolen))
}
