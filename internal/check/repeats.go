package check

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/stage"
)

// checkRepeats names the ids that come most often, and those that may stand for more than one event.
func (r *Report) checkRepeats(s *Sample, spec *stage.Spec) {
	if len(s.MostRepeated) > 0 {
		which := fmt.Sprintf("the most repeated of %d ids", s.IDs)
		if s.IDs == 1 {
			which = "the only id"
		}
		r.add(OK, "repeats", "", "%s: %s", which, listRepeated(s.MostRepeated))
	}
	if len(s.placeholders) > 0 {
		r.add(Warning, "placeholders", "have the producer leave a missing id out, or turn it into null with a cel: field; a record with no id is never a duplicate",
			"these look like placeholders for a missing id, and each counts as one id: %s", listRepeated(s.placeholders))
	}
	if s.Differing == 0 || expectsRepeats(spec) {
		return
	}
	const fix = "that is harmless if they are retries of one event; if not, they would be lost, so add a field to the id, or pass what has changed or is newer"
	const mostPaths = 8
	most := s.mostDiffering[0]
	finding := r.add(Warning, "differences", fix, "%s duplicates that differ from the record that passed; %s has %d, such as %v, which differs from %v in %s",
		english.Plural(int(s.Differing), "id has", "ids have"), quote(most.ID), most.Differing, most.Difference.Duplicate, most.Difference.Original, some(most.Difference.In, mostPaths))
	finding.about(setting.ID, setting.Changed, setting.Newer)
}

func listRepeated(ids []Repeated) string {
	var texts []string
	for _, one := range ids {
		texts = append(texts, fmt.Sprintf("%s (%s)", quote(one.ID), english.Plural(int(one.Records), "record", "")))
	}
	return strings.Join(texts, ", ")
}
