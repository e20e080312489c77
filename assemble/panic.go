package assemble

import (
	"fmt"
	"runtime/debug"
)

// panicked is the error of a Merge that has panicked.
type panicked struct {
	offset       int64
	cause, stack string
}

func (p *panicked) Error() string {
	return fmt.Sprintf("Merge panicked on the message that begins at input offset %d: %.1000s\n%.8000s", p.offset, p.cause, p.stack)
}

// call turns a panic into an error, since the same message would otherwise end
// the host process at every start.
func (merge Merge) call(message Message, offset int64) (value []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &panicked{offset, fmt.Sprint(cause), string(debug.Stack())}
		}
	}()
	return merge(message)
}
