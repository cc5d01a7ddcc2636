package main

import "syscall"

//go:noinline
func probe(done chan<- error) {
	done <- syscall.Chdir("/no/such/folder")
}

func main() {
	done := make(chan error)
	for i := 0; i < 4; i++ {
		go probe(done)
	}
	for i := 0; i < 4; i++ {
		<-done
	}
}
