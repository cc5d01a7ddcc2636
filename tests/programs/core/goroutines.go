// For each line of input: goroutines that grow their stacks, sleep, panic and exit.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

//go:noinline
func descend(levels int) int {
	if levels == 1 {
		time.Sleep(time.Millisecond)
		return 1
	}
	return descend(levels-1) + 1
}

//go:noinline
func wide(index int) int {
	var local [8192]int
	for i := range local {
		local[i] = i
	}
	return local[index]
}

//go:noinline
func fail(how int) int {
	if how == 1 {
		panic("declined")
	}
	if how == 2 {
		runtime.Goexit()
	}
	return how
}

//go:noinline
func rescue() (result int) {
	defer func() {
		if recover() != nil {
			result = 9
		}
	}()
	return fail(1)
}

func main() {
	depth := 1000
	if len(os.Args) > 1 {
		depth, _ = strconv.Atoi(os.Args[1])
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var group sync.WaitGroup
		results := make([]int, 23)
		for i := range results {
			group.Add(1)
			go func(i int) {
				defer group.Done()
				switch i {
				case 0:
					results[i] = wide(77)
				case 1:
					results[i] = rescue()
				case 2:
					results[i] = fail(2)
				default:
					results[i] = descend(depth)
				}
			}(i)
		}
		group.Wait()
		time.Sleep(10 * time.Millisecond)
		fmt.Println(results)
	}
}
