package stock

type Shelf struct{ Items int }

//go:noinline
func (shelf *Shelf) Take(count int) int {
	shelf.Items -= double(count)
	return shelf.Items
}

func double(count int) int { return count * 2 }
