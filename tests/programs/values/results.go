package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

var lock sync.Mutex

type point struct {
	X, Y int8
	Name string
}

//go:noinline
func divide(a, b int) (int, error) {
	// With a defer, DWARF lists the results twice.
	lock.Lock()
	defer lock.Unlock()
	if b == 0 {
		return 0, errors.New("by zero")
	}
	return a / b, nil
}

//go:noinline
func remove(path string) error { return os.Remove(path) }

//go:noinline
func describe(_ int, scale float64, p point, items []uint16) (string, bool) {
	return fmt.Sprint(p.Name, len(items)), scale > 1
}

//go:noinline
func spill(row [3]int32, last uint8) ([2]int64, uint8) {
	return [2]int64{int64(row[0]), int64(row[2])}, last + 1
}

//go:noinline
func second[T any](a, b T) T { return b }

// Also inlined, so its DWARF comes in two parts.
func add(_ int, a int, b int) (int, int) { return a + b, a - b }

var indirect = add

func main() {
	divide(7, 2)
	divide(7, 0)
	remove("/no/such/file")
	describe(9, 1.5, point{1, -2, "here"}, []uint16{4, 5})
	spill([3]int32{1, 2, 3}, 4)
	second(5, 6)
	indirect(add2(len(os.Args)))
}

func add2(n int) (int, int, int) {
	sum, _ := add(0, n, 1)
	return 9, sum, 5
}
