package units

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
)

// sizeShape has no comma, which humanize would skip: 1,5GiB is not 15 GiB.
var sizeShape = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) *([kmgtpe]i?)?b?$`)

// ParseSize reads a number of bytes such as 1GiB, 256MB or 4096, in any letter case. KB, MB and GB (or K, M and G) are
// powers of 1000; KiB, MiB and GiB (or Ki, Mi and Gi) are powers of 1024.
func ParseSize(text string) (int64, error) {
	plain := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if !sizeShape.MatchString(plain) {
		return 0, fmt.Errorf("%q is not a size: write one such as 512MiB, 1.5GiB or 256MB", text)
	}
	bytes, err := humanize.ParseBytes(plain)
	if err != nil || bytes > math.MaxInt64 {
		return 0, fmt.Errorf("the size %q is too large: it must be less than 8EiB", text)
	}
	return int64(bytes), nil
}

// FormatSize writes a number of bytes for people to read, rounded: 512 B, 1.5 GiB.
func FormatSize(bytes int64) string {
	if bytes < 0 {
		return "-" + humanize.IBytes(-uint64(bytes))
	}
	return humanize.IBytes(uint64(bytes))
}
