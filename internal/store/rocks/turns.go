package rocks

// turns bounds the goroutines that open, copy, close or erase a database, since each
// occupies a thread. Package store does the same for saves and merges.
var turns = make(chan struct{}, 8)

// takeTurn returns the function that ends the turn. Nothing may take a second meanwhile.
func takeTurn() (end func()) {
	turns <- struct{}{}
	return func() { <-turns }
}
