package check

import (
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
)

// ignoring follows the paths that a content-except field leaves out.
type ignoring struct {
	*field.IgnoredPaths
	setting setting.Name
}

func ignoringOf(spec *stage.Spec) (all []ignoring) {
	add := func(name setting.Name, fields []field.Field) {
		for _, f := range fields {
			if paths := f.IgnoredPaths(); paths != nil {
				all = append(all, ignoring{paths, name})
			}
		}
	}
	add(setting.ID, field.FieldsOf(spec.IDs))
	if spec.Judging.Changed != nil {
		add(setting.Changed, spec.Judging.Changed.Fields())
	}
	return all
}

func (r *Report) checkIgnored(i ignoring) {
	const mostPaths = 10
	missing := i.Missing()
	if len(missing) == 0 {
		return
	}
	finding := r.add(Warning, "ignored-paths", "compare the paths with the record's fields",
		"no record has %s, so content-except leaves nothing out there, and a repeat that differs in the field you meant would pass", some(missing, mostPaths))
	if finding.Fields = i.Fields(); i.LacksPayload() {
		finding.Fix = `the records keep their fields under "payload", so begin each path with payload.`
	}
	finding.about(i.setting)
}
