package rocks

import (
	"fmt"
	"path/filepath"
	"sync"
)

// claims has the directories of the process's databases. RocksDB's own lock
// would not refuse a second Open of one that is suspended.
var claims = struct {
	sync.Mutex
	taken map[string]bool
}{taken: map[string]bool{}}

// claim returns the function that gives the directory up.
func (d Dir) claim() (giveUp func(), _ error) {
	path, err := filepath.Abs(string(d))
	if err != nil {
		return nil, err
	}
	claims.Lock()
	defer claims.Unlock()
	if claims.taken[path] {
		return nil, fmt.Errorf("the store in %s is open already", d)
	}
	claims.taken[path] = true
	return func() {
		claims.Lock()
		defer claims.Unlock()
		delete(claims.taken, path)
	}, nil
}
