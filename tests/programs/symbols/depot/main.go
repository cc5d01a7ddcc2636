package main

import (
	"os"

	"example.com/depot/stock"
	"example.com/pad"
)

//go:noinline
func first[T any](values []T) T { return values[0] }

func main() {
	shelf := stock.Shelf{Items: 9}
	println(shelf.Take(len(os.Args)), pad.Left(first(os.Args)))
}
