package units

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxPartition is far above any real topic's count, and keeps a mistyped range from filling the memory.
const maxPartition = 999_999

type span struct{ first, last int32 }

// ParsePartitions reads numbers and inclusive ranges such as "0,3-5". The result is sorted, has no repeats and is
// never empty.
func ParsePartitions(text string) ([]int32, error) {
	var spans []span
	for item := range strings.SplitSeq(text, ",") {
		next, err := parseSpan(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("%q is not a list of partitions such as 0,3-5: %w", text, err)
		}
		spans = append(spans, next)
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var partitions []int32
	var next int32
	for _, each := range spans {
		for next = max(next, each.first); next <= each.last; next++ {
			partitions = append(partitions, next)
		}
	}
	return partitions, nil
}

func parseSpan(item string) (span, error) {
	var ends []int32
	for _, end := range strings.SplitN(item, "-", 2) {
		number, err := strconv.ParseUint(strings.TrimSpace(end), 10, 31)
		if err != nil || number > maxPartition {
			return span{}, fmt.Errorf("%q is neither a number from 0 to %d nor a range of them", item, maxPartition)
		}
		ends = append(ends, int32(number))
	}
	if !slices.IsSorted(ends) {
		return span{}, fmt.Errorf("the range %q runs backwards", item)
	}
	return span{ends[0], ends[len(ends)-1]}, nil
}

// FormatPartitions writes partitions, given in any order, as ParsePartitions reads them. None gives "".
func FormatPartitions(partitions []int32) string {
	sorted := slices.Compact(slices.Sorted(slices.Values(partitions)))
	var items []string
	for len(sorted) > 0 {
		length := 1
		for length < len(sorted) && sorted[length] == sorted[length-1]+1 {
			length++
		}
		item := strconv.Itoa(int(sorted[0]))
		if length > 1 {
			item += "-" + strconv.Itoa(int(sorted[length-1]))
		}
		items, sorted = append(items, item), sorted[length:]
	}
	return strings.Join(items, ",")
}

// NamePartitions writes partitions as a sentence has them: partition 2, partitions 0,3-5.
func NamePartitions(partitions []int32) string {
	if len(partitions) == 1 {
		return fmt.Sprint("partition ", partitions[0])
	}
	return "partitions " + FormatPartitions(partitions)
}
