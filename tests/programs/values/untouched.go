// Returns an error whose type is described only on pages that the process does not have.
package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

type declined struct{}

func (*declined) Error() string { return "declined" }

//go:noinline
func charge() (string, error) { return "card", &declined{} }

func main() {
	maps, _ := os.ReadFile("/proc/self/maps")
	var start, end uintptr
	for _, line := range strings.Split(string(maps), "\n") {
		if start == 0 && strings.Contains(line, " r--p ") {
			fmt.Sscanf(line, "%x-%x", &start, &end)
		}
	}
	if _, _, failed := syscall.RawSyscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED); failed != 0 {
		os.Exit(1)
	}
	charge()
}
