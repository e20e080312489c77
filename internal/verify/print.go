package verify

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"

	"example.com/kafka-dedup/internal/mark"
)

// Printer writes a result as it comes, so that no list of findings is held.
type Printer interface {
	Finding(Finding) error
	// End takes what Run returned.
	End(*Summary, error) error
}

// NewTextPrinter returns a printer for people.
func NewTextPrinter(out io.Writer) Printer { return textPrinter{out} }

type textPrinter struct{ out io.Writer }

func (p textPrinter) Finding(f Finding) error {
	var places []string
	if f.Input != nil {
		places = append(places, "input "+f.Input.String())
	}
	if f.Output != nil {
		places = append(places, "output "+f.Output.String())
	}
	if f.Other != nil {
		f.Detail += " (see " + f.Other.String() + ")"
	}
	_, err := fmt.Fprintf(p.out, "%-9s  %s: %s\n", f.Kind, strings.Join(places, ", "), f.Detail)
	return err
}

// End does not print a failure; the caller does.
func (p textPrinter) End(s *Summary, _ error) error {
	if s == nil {
		return nil
	}
	// The table keeps its first error for Flush.
	table := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	if s.Total() > 0 {
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table, "PARTITION\tINPUT OFFSETS\tRECORDS\tPASSED\tDUPLICATES\tDEAD LETTERS")
	for _, t := range s.Partitions {
		partition, judged := strings.TrimPrefix(fmt.Sprintf("%s/%d", t.Topic, t.Partition), "/"), "none"
		if !t.Judged.Empty() {
			judged = t.Judged.String()
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\n", partition, judged, t.Records, t.Passed, t.Duplicates, t.DeadLetters)
	}
	if len(s.Edits) > 0 {
		fmt.Fprintln(table, "\nEdits:")
	}
	for _, edit := range s.Edits {
		fmt.Fprintf(table, "  %s\n", edit)
	}
	if len(s.Gaps) > 0 {
		fmt.Fprintln(table, "\nNot judged, or only in part:")
	}
	for _, gap := range s.Gaps {
		some := ""
		if gap.Records > 0 {
			some = fmt.Sprintf(", %d of them", gap.Records)
		}
		fmt.Fprintf(table, "  %s/%d, offsets %v%s: %s\n", gap.Topic, gap.Partition, gap.Range, some, gap.Why)
	}
	if len(s.GivenUp) > 0 {
		fmt.Fprintln(table, "\nWhere the guarantee was given up:")
	}
	for _, c := range s.GivenUp {
		fmt.Fprintf(table, "  %s\n", c)
	}
	fmt.Fprintf(table, "\n%s\n", s.conclusion())
	return table.Flush()
}

func (c AcceptedLoss) String() string {
	text := fmt.Sprintf("%s/%d", c.Topic, c.Partition)
	if !c.Offsets.Empty() {
		text += fmt.Sprintf(", offsets %v", c.Offsets)
	}
	if c.Records > 0 {
		text += fmt.Sprintf(", %d of them", c.Records)
	}
	if !c.At.IsZero() {
		text += ", at " + c.At.Format(time.RFC3339)
	}
	return fmt.Sprintf("%s: %s: %s", text, c.Cause, c.What)
}

var editVerbs = map[mark.EditKind]string{mark.Forget: "forgotten", mark.Remember: "preloaded", mark.TakeIn: "taken in from other partitions"}

func (e Edit) String() string {
	text := fmt.Sprintf("%s/%d, before offset %d", e.Topic, e.Partition, e.Offset)
	if e.Kind == earlierEdits {
		return fmt.Sprintf("%s or later: there may have been more edits, since a mark lists only the last %d", text, mark.MaxEdits)
	}
	text += fmt.Sprintf(", at %s: %s: %s %s", e.At.Format(time.RFC3339), e.Kind, counted(e.IDs, "id"), editVerbs[e.Kind])
	if e.Unfinished {
		text += "; the command has not finished"
	}
	if !e.Checked {
		text += "; the state topic no longer says which"
	}
	return text
}

// conclusion is the closing line. It is often all that is read, so it carries
// every limit of the result.
func (s *Summary) conclusion() string {
	text := "Judged " + counted(s.Judged(), "record")
	if len(s.LeftOut) > 0 {
		text += fmt.Sprintf(" in %d of %d partitions", len(s.Partitions), len(s.Partitions)+len(s.LeftOut))
	}
	observed := s.sum(func(t Tally) int64 { return t.Observed })
	switch {
	case s.Total() > 0:
		text += ": " + s.FaultList() + "."
	case s.Judged() == 0:
		text += "."
	case s.Complete() && observed == 0:
		text += ": none lost, repeated, altered or reordered."
	default:
		text += ": no fault found."
	}
	if len(s.Edits) > 0 {
		text += " Ids were changed by the edits listed above."
	}
	if len(s.GivenUp) > 0 {
		text += " The guarantee was given up in " + counted(int64(len(s.GivenUp)), "place") + ", listed above."
	}
	if len(s.Gaps) > 0 {
		text += " " + counted(int64(len(s.Gaps)), "range") + " could not be judged in full."
	}
	if len(s.LeftOut) > 0 {
		text += " A repeat on a partition that was left out cannot be detected."
	}
	if doubts := s.sum(func(t Tally) int64 { return t.Doubts }); doubts > 0 {
		text += " " + counted(doubts, "record") + " passed in doubt."
	}
	if late := s.sum(func(t Tally) int64 { return t.Late }); late > 0 {
		text += fmt.Sprintf(" %s came late, with %d dropped.", counted(late, "record"), s.sum(func(t Tally) int64 { return t.LateDropped }))
	}
	if observed > 0 {
		text += " The output holds " + counted(observed, "duplicate") + ", marked in observe mode."
	}
	if withoutID := s.sum(func(t Tally) int64 { return t.WithoutID }); withoutID > 0 {
		text += " " + counted(withoutID, "record") + " passed with no id or no field to judge by, so duplicates among them cannot be detected."
	}
	return text
}

func counted(count int64, noun string) string {
	return fmt.Sprint(count, " ", english.PluralWord(int(count), noun, ""))
}

// FaultList counts the findings in words.
func (s *Summary) FaultList() string {
	var counts []string
	for _, kind := range []Kind{Lost, Repeated, Altered, Reordered, Invented} {
		if count := s.Faults[kind]; count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, kind))
		}
	}
	return strings.Join(counts, ", ")
}

// NewJSONPrinter returns a printer of one JSON object, which is whole even
// after a failure.
func NewJSONPrinter(out io.Writer) Printer { return &jsonPrinter{out: out} }

type jsonPrinter struct {
	out   io.Writer
	begun bool
}

const jsonOpening = `{"findings":[`

func (p *jsonPrinter) Finding(f Finding) error {
	before := ","
	if !p.begun {
		before, p.begun = jsonOpening, true
	}
	text, _ := json.Marshal(f) // Strings and numbers cannot fail.
	_, err := fmt.Fprintf(p.out, "%s\n%s", before, text)
	return err
}

func (p *jsonPrinter) End(s *Summary, failure error) error {
	rest := struct {
		*Summary
		OK       bool   `json:"ok"`
		Complete bool   `json:"complete"`
		Error    string `json:"error,omitempty"`
	}{Summary: s, OK: failure == nil && s.Total() == 0, Complete: failure == nil && s.Complete()}
	if failure != nil {
		rest.Error = failure.Error()
	}
	before := "\n"
	if !p.begun {
		before = jsonOpening
	}
	text, _ := json.Marshal(rest)
	_, err := fmt.Fprintf(p.out, "%s],%s\n", before, text[1:])
	return err
}
