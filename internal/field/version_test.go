package field

import (
	"cmp"
	"errors"
	"math/big"
	"strings"
	"testing"
)

func versionOf(t *testing.T, text string) string {
	t.Helper()
	version, err := appendVersion(nil, []byte(text))
	if err != nil {
		t.Fatalf("%.40q: %v", text, err)
	}
	return string(version)
}

func TestVersionsAreOrderedExactly(t *testing.T) {
	huge := strings.Repeat("9", maxVersionDigits-1)
	// Each row holds spellings of one version, of which the first is how it is shown.
	for _, rising := range [][][]string{
		{
			{"-" + huge}, {"-10", "-1e1"}, {"-9.5"}, {"-0.001"}, {"0", "-0", "000", "0.0e5"}, {"1e-50"}, {"0.05", ".05", "5E-2"},
			{"1.1", "1.10"}, {"1.9"}, {"7", "007", "+7", "7.", "7.0"}, {"10"}, {"100", "1e2"}, {"101"},
			{"9007199254740992"}, {"9007199254740993"}, {"18446744073709551616"}, {huge + "8"}, {huge + "9"}, {"1e2000000000"},
		},
		{
			{"1969-12-31T23:59:59Z"}, {"2030-01-01T11:30:00Z", "2030-01-01T13:30:00+02:00"},
			{"2030-01-01T12:00:00Z", "2030-01-01 12:00:00.000z", "2030-01-01T07:00:00-05:00"}, {"2030-01-01T12:00:00.000000001Z"}, {"9999-01-01T00:00:00Z"},
		},
	} {
		for i, row := range rising {
			for _, text := range row {
				if shown := FormatVersion(versionOf(t, text)); shown != row[0] {
					t.Errorf("%.40q is shown as %.40q", text, shown)
				}
				for j, other := range rising {
					if order, ok := CompareVersions(versionOf(t, text), versionOf(t, other[0])); !ok || order != cmp.Compare(i, j) {
						t.Errorf("%.40q against %.40q gives %d, %t", text, other[0], order, ok)
					}
				}
			}
		}
	}
}

func TestWhatIsNoVersion(t *testing.T) {
	for _, text := range []string{"", ".", "-", "+-1", "v2", "1.2.3", "1e", "1e99999999999", "0x10", "1_000", "1,5", "true", "2030-01-01", "2030-01-01T12:00:00"} {
		if _, err := appendVersion(nil, []byte(text)); !errors.Is(err, errNotVersion) {
			t.Errorf("%q gives %v", text, err)
		}
	}
	if _, err := appendVersion(nil, []byte(strings.Repeat("1", maxVersionDigits+1))); !errors.Is(err, errLongVersion) {
		t.Errorf("too many digits give %v", err)
	}
	for _, other := range []string{"", versionOf(t, "2030-01-01T12:00:00Z")} {
		if _, ok := CompareVersions(versionOf(t, "5"), other); ok {
			t.Errorf("5 is compared with %q", other)
		}
	}
}

func FuzzVersion(f *testing.F) {
	f.Add("12.50", "125e-1")
	f.Add("-0.3", "2030-01-01T12:00:00Z")
	f.Fuzz(func(t *testing.T, a, b string) {
		var versions [2]string
		var numbers [2]big.Rat
		for i, text := range []string{a, b} {
			version, err := appendVersion(nil, []byte(text))
			if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); err != nil || version[0] == timeVersion || len(exponent) > 4 {
				return
			}
			if _, ok := numbers[i].SetString(text); !ok {
				t.Fatalf("%q is taken for a number", text)
			}
			versions[i] = string(version)
		}
		if order, ok := CompareVersions(versions[0], versions[1]); !ok || order != numbers[0].Cmp(&numbers[1]) {
			t.Errorf("%q against %q gives %d, %t", a, b, order, ok)
		}
	})
}
