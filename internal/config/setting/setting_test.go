package setting

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
)

func TestSettingsAreFoundThroughWrappedAndJoinedErrors(t *testing.T) {
	err := errors.Join(fmt.Errorf("partition 3: %w", StateDir.Errorf("no store: %w", io.EOF)), About(errors.New("no such pipeline"), Pipeline, StateDir))
	if got := Of(err); !slices.Equal(got, []Name{StateDir, Pipeline}) {
		t.Errorf("the error is about %v", got)
	}
	if err.Error() != "partition 3: no store: EOF\nno such pipeline" || !errors.Is(err, io.EOF) {
		t.Errorf("the message or the cause has changed: %v", err)
	}
	if About(nil, Memory) != nil || Of(io.EOF) != nil || Of(nil) != nil {
		t.Error("a setting was found where there is none")
	}
}
