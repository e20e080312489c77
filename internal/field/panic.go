package field

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
)

// The limits keep a panic's reason small enough for a header and a log line.
const (
	maxCauseRunes  = 300
	maxPanicFrames = 16
	maxPanicBytes  = 2048
)

// Panicked returns the reason for a record on which a user's function panicked.
// Call it from the deferred function that recovered the cause, while the stack
// still holds the panic's frames.
func Panicked(cause any, function string, offset int64) Unusable {
	reason := fmt.Sprintf("%s panicked on the record at offset %d: %.*s", function, offset, maxCauseRunes, fmt.Sprint(cause))
	var callers [maxPanicFrames]uintptr
	const ownFrames = 3 // Callers, Panicked and the deferred function.
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") {
			reason += fmt.Sprintf("\n\t%s (%s:%d)", frame.Function, filepath.Base(frame.File), frame.Line)
		}
	}
	return Unusable(strings.ToValidUTF8(reason[:min(len(reason), maxPanicBytes)], "?"))
}
