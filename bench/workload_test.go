package main

import (
	"encoding/json"
	"regexp"
	"testing"
)

func TestValueIsJSONOfTheStatedSizeAndHoldsTheKey(t *testing.T) {
	uuid := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{9}12f$`)
	for _, size := range []int{200, 10_000} {
		s := testSequence
		s.ValueBytes = size
		for _, offset := range []int64{0, 9, 25_000_000} {
			record := s.record(303, offset)
			var fields struct{ ID string }
			err := json.Unmarshal(record.Value, &fields)
			if err != nil || len(record.Value) != size || fields.ID != string(record.Key) || !uuid.Match(record.Key) {
				t.Errorf("offset %d: key %s, %d bytes, error %v: %s", offset, record.Key, len(record.Value), err, record.Value)
			}
		}
	}
}

func TestHalfOfTheRepeatsAreOldUnlessRecentOnly(t *testing.T) {
	for recentOnly, want := range map[bool][2]int{false: {450, 550}, true: {0, 0}} {
		s, old := testSequence, 0
		s.RecentOnly = recentOnly
		for offset := int64(1_000_009); offset < 1_010_009; offset += 10 {
			newest, _ := s.id(0, offset-1)
			if repeated, _ := s.id(0, offset); newest-repeated >= recentIDs {
				old++
			}
		}
		if old < want[0] || old > want[1] {
			t.Errorf("RecentOnly %v: %d of 1000 repeats are old, want %v", recentOnly, old, want)
		}
	}
}
