package demo

import (
	"strings"
	"testing"
)

func TestEachOrderComesOutOnceAcrossALostDisk(t *testing.T) {
	var story strings.Builder
	if err := Run(t.Context(), &story); err != nil {
		t.Fatalf("%v\n%s", err, &story)
	}
	if want := "gets:\n     A-17 B-42 C-08 D-93 E-55 F-61\n"; !strings.Contains(story.String(), want) {
		t.Errorf("the story lacks %q:\n%s", want, &story)
	}
}
