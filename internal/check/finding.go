package check

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/offsets"
)

// Level says how much a finding matters.
type Level string

// The levels. Only a Fault fails the check.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Fault   Level = "fault"
)

// Finding is the answer to one question about a pipeline.
type Finding struct {
	Level Level `json:"level"`
	// Subject names the question, for scripts as well.
	Subject string `json:"subject"`
	Found   string `json:"found"`
	// Detail says what a record has in the place of a field that finds nothing, and Fields which ones it has.
	Detail string   `json:"detail,omitempty"`
	Fields []string `json:"fields,omitempty"`
	// Instead is the field that the fix proposes for the first of Settings, if it does.
	Instead string `json:"instead,omitempty"`
	// Fix is what to do about it, if anything.
	Fix string `json:"fix,omitempty"`
	// Cause is that of the stop which the fault leads to, if it leads to one.
	Cause offsets.Cause `json:"cause,omitempty"`
	// Settings are those that the fix refers to.
	Settings []setting.Name `json:"-"`
	// usual marks a warning that every development cluster gets.
	usual bool
}

// Report is the result of a check.
type Report struct {
	Findings []Finding `json:"findings"`
	// Sample is nil if none could be taken. Where inputs merge, Samples has one for each instead.
	Sample  *Sample            `json:"sample,omitempty"`
	Samples map[string]*Sample `json:"samples,omitempty"`
	// storeBytes is what the sample says that a window takes, or 0.
	storeBytes int64
	// committed has Sampling.Committed for each input, once the stops have been checked.
	committed map[string]map[int32]Progress
	// state is zero until the permissions have been checked.
	state pipeline.StateChoice
}

// add returns the new finding, which is about the settings of any error among the arguments.
func (r *Report) add(level Level, subject, fix, format string, arguments ...any) *Finding {
	finding := Finding{Level: level, Subject: subject, Found: fmt.Sprintf(format, arguments...), Fix: fix}
	for _, argument := range arguments {
		if err, ok := argument.(error); ok {
			finding.about(setting.Of(err)...)
		}
	}
	r.Findings = append(r.Findings, finding)
	return &r.Findings[len(r.Findings)-1]
}

func (f *Finding) about(names ...setting.Name) { f.Settings = append(f.Settings, names...) }

// addStop adds a fault that would stop partitions.
func (r *Report) addStop(cause offsets.Cause, subject, fix, format string, arguments ...any) {
	r.add(Fault, subject, fix, format, arguments...).Cause = cause
}

// unchecked adds that an error has kept a subject from being checked, unless
// a fault that has been found may well be its cause.
func (r *Report) unchecked(subject string, err error) {
	if r.Faults() == 0 {
		r.add(Fault, subject, askAgain, "it could not be checked: %v", err)
	}
}

func (r *Report) hasFault(subject string) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == Fault && f.Subject == subject })
}

// otherwise adds that all is well, unless something was found on the subject.
func (r *Report) otherwise(subject, format string, arguments ...any) {
	if !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Subject == subject }) {
		r.add(OK, subject, "", format, arguments...)
	}
}

// Log writes the warnings and faults to a running pipeline's log.
func (r *Report) Log(log *slog.Logger) {
	for _, finding := range r.Findings {
		switch {
		case finding.usual:
			log.Info(finding.Found, "check", finding.Subject, "fix", finding.Fix, setting.Attr(finding.Settings...))
		case finding.Level != OK:
			log.Warn(finding.Found, "check", finding.Subject, "fix", finding.Fix, setting.Attr(finding.Settings...))
		}
	}
}

// More returns the lines that follow Found, for people.
func (f Finding) More() (lines []string) {
	const mostFields = 20
	if f.Detail != "" {
		lines = append(lines, f.Detail)
	}
	if len(f.Fields) > 0 {
		lines = append(lines, "it has: "+some(f.Fields, mostFields))
	}
	if f.Fix != "" {
		lines = append(lines, "fix: "+f.Fix)
	}
	return lines
}

// some lists the first few texts.
func some(texts []string, most int) string {
	if len(texts) <= most {
		return strings.Join(texts, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(texts[:most], ", "), len(texts)-most)
}

// printable escapes what a terminal would act on, in a text that may repeat parts of a record.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// IsLogged reports whether Report.Log writes the finding.
func (f Finding) IsLogged() bool { return f.usual || f.Level != OK }

// Faults counts the findings that fail the check.
func (r *Report) Faults() (count int) {
	for _, finding := range r.Findings {
		if finding.Level == Fault {
			count++
		}
	}
	return count
}

// Print writes the report for people.
func (r *Report) Print(w io.Writer) error {
	var text strings.Builder
	printExamples(&text, "Ids", r.Sample)
	for _, input := range slices.Sorted(maps.Keys(r.Samples)) {
		printExamples(&text, "Ids of "+input, r.Samples[input])
	}
	width := 0
	for _, finding := range r.Findings {
		width = max(width, len(finding.Subject))
	}
	for _, finding := range r.Findings {
		fmt.Fprintf(&text, "%-7s  %-*s  %s\n", finding.Level, width, finding.Subject, finding.Found)
		for _, line := range finding.More() {
			fmt.Fprintf(&text, "%-7s  %-*s  %s\n", "", width, "", line)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func printExamples(text *strings.Builder, title string, s *Sample) {
	if s == nil || len(s.Examples)+len(s.Verdicts) == 0 {
		return
	} else if s.Verdicts != nil {
		printVerdicts(text, s.Verdicts)
		return
	}
	fmt.Fprintf(text, "%s, by partition and offset:\n", title)
	for _, example := range s.Examples {
		fmt.Fprintf(text, "  %-12s %v\n", example.Place, example)
	}
	text.WriteString("\n")
}
