package pipeline

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestShortageOfFilesNamesALimitThatWillDo(t *testing.T) {
	f := files{limit: 1024, brokers: 1, stages: 1}
	if err := f.shortage(50); err != nil {
		t.Errorf("a quarter of the partitions should fit: %v", err)
	}
	if err := f.shortage(200); err == nil || !strings.Contains(err.Error(), "`ulimit -n 16384`") {
		t.Errorf("200 partitions: %v", err)
	}
	if err := (&files{limit: 1024, brokers: 3, stages: 1, shared: true}).shortage(2000); err != nil {
		t.Errorf("partitions that share a producer should need fewer: %v", err)
	}
	for _, more := range []files{{limit: 1024, brokers: 12, stages: 1}, {limit: 1024, brokers: 1, stages: 2}} {
		if more.shortage(60) == nil {
			t.Errorf("%+v should be short", more)
		}
	}
}

func TestStoresTakeTurnsWhereFilesAreShort(t *testing.T) {
	for _, c := range []struct{ files, wanted, stores, tables int64 }{{700, 4, 4, 168}, {700, 2000, 36, 12}, {0, 5, 1, 12}} {
		if stores, tables := divideFiles(c.files, c.wanted); stores != c.stores || tables != c.tables {
			t.Errorf("%+v: got %d stores with %d tables", c, stores, tables)
		}
	}
}

func TestOnlyAMemberThatStartsAndStaysAloneIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ owned, want string }{
		"alone":                  {"0:0 1:200 2:200 6:200", "- log - exit"},
		"others come":            {"0:0 1:200 3:50 10:50", "- log - -"},
		"too few others come":    {"0:0 1:200 3:150 10:150 70:150", "- log - - log"},
		"the others die later":   {"0:50 100:50 101:200 110:200", "- - log -"},
		"a long wait for a turn": {"0:0 100:0 101:200 110:200", "- - log exit"},
	} {
		f, start := files{limit: 1024, brokers: 1, stages: 1}, time.Now()
		var got []string
		for word := range strings.FieldsSeq(c.owned) {
			var second, owned int
			if _, err := fmt.Sscanf(word, "%d:%d", &second, &owned); err != nil {
				t.Fatal(err)
			}
			switch fatal, err := f.review(owned, 200, start.Add(time.Duration(second)*time.Second)); {
			case fatal:
				got = append(got, "exit")
			case err != nil:
				got = append(got, "log")
			default:
				got = append(got, "-")
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
