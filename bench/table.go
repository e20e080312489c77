package main

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// table is a scenario's answer. Its first column is also drawn as a chart.
type table struct {
	// Name is that of the chart's file.
	Name    string   `json:"name"`
	Title   string   `json:"title"`
	Method  string   `json:"method"`
	Columns []column `json:"columns"`
	Rows    []row    `json:"rows"`
	// Ratios are further rows that divide one contender by another. They are not drawn.
	Ratios []row `json:"ratios,omitempty"`
}

type column struct {
	Name     string `json:"name"`
	decimals int
}

type row struct {
	Label   string   `json:"label"`
	Figures []figure `json:"figures"`
	// Ranges, if any, hold the lowest and the highest round behind each figure.
	Ranges [][2]figure `json:"ranges,omitempty"`
}

// figure is not finite where there was too little to measure.
type figure float64

func (f figure) known() bool { return !math.IsNaN(float64(f)) && !math.IsInf(float64(f), 0) }

func (f figure) MarshalJSON() ([]byte, error) {
	if !f.known() {
		return []byte("null"), nil
	}
	return json.Marshal(float64(f))
}

func (t *table) add(label string, values ...float64) {
	figures := make([]figure, len(values))
	for i, value := range values {
		figures[i] = figure(value)
	}
	t.Rows = append(t.Rows, row{Label: label, Figures: figures})
}

func (t *table) markdown() string {
	text := fmt.Appendf(nil, "### %s\n\n| |", t.Title)
	for _, c := range t.Columns {
		text = fmt.Appendf(text, " %s |", c.Name)
	}
	text = fmt.Appendf(text, "\n|---|%s\n", strings.Repeat("--:|", len(t.Columns)))
	for _, r := range t.Rows {
		text = r.appendMarkdown(text, func(i int) int { return t.Columns[i].decimals })
	}
	for _, r := range t.Ratios {
		text = r.appendMarkdown(text, func(int) int { return 2 })
	}
	return fmt.Sprintf("%s\n%s\n\n", text, t.Method)
}

func (r row) appendMarkdown(text []byte, decimals func(column int) int) []byte {
	text = fmt.Appendf(text, "| %s |", r.Label)
	for i, value := range r.Figures {
		format := func(f figure) string { return formatNumber(float64(f), decimals(i)) }
		text = fmt.Appendf(text, " %s", format(value))
		if r.Ranges != nil && value.known() {
			text = fmt.Appendf(text, " (%s–%s)", format(r.Ranges[i][0]), format(r.Ranges[i][1]))
		}
		text = append(text, " |"...)
	}
	return append(text, '\n')
}

// formatNumber groups the thousands.
func formatNumber(value float64, decimals int) string {
	if !figure(value).known() {
		return "–"
	}
	text := strconv.FormatFloat(value, 'f', decimals, 64)
	whole, _, _ := strings.Cut(text, ".")
	for i := len(whole) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// titled adds the workload's size to a title.
func titled(title string, w workload) string {
	partitions := fmt.Sprint(w.Partitions, " partitions")
	if w.Partitions == 1 {
		partitions = "1 partition"
	}
	return fmt.Sprintf("%s: %s records, %s", title, formatNumber(float64(w.Records), 0), partitions)
}

const rateMethod = "Records/s is all input records over the time from the first output record on any partition, committed or not, " +
	"to the commit of the last offset; \"with start-up\" counts from the start of the process, as CPU and peak RSS do. " +
	"Broker bytes are those of the output and any changelog. State is the directory after a clean stop."

// rateTable shows how the results did on their backlogs, beside the references.
func rateTable(name, title string, results []*result, references ...*result) *table {
	t := &table{Name: name, Title: title, Method: rateMethod}
	for _, rate := range []string{"records/s", "with start-up"} {
		t.Columns = append(t.Columns, column{rate, 0})
		for _, reference := range references {
			t.Columns = append(t.Columns, column{"× " + reference.Contender, 2})
		}
	}
	t.Columns = append(t.Columns, column{"CPU µs/record", 2}, column{"peak RSS MiB", 0}, column{"broker bytes/record", 1}, column{"state MiB", 1},
		column{"% of CPU stolen", 0})
	for _, r := range results {
		t.Method += r.describeRounds()
		var values []float64
		for _, rate := range []func(*result) float64{(*result).rate, (*result).overallRate} {
			values = append(values, rate(r))
			for _, reference := range references {
				values = append(values, rate(r)/rate(reference))
			}
		}
		t.add(r.Contender, append(values, r.perRecord(r.Usage.CPUSeconds*1e6), mebibytes(r.Usage.PeakRSSBytes),
			r.perRecord(float64(r.BrokerBytes)), mebibytes(r.StateBytes), 100*r.StolenShare)...)
	}
	return t
}

// restartRow is one row of a restartTable, and the restart that it is compared with.
type restartRow struct {
	label              string
	restart, reference restart
}

func restartTable(name, title, reference string, rows ...restartRow) *table {
	t := &table{
		Name: name, Title: title,
		Columns: []column{{"seconds", 1}, {"times as fast as " + reference, 2}, {"CPU seconds", 1}, {"peak RSS MiB", 0}},
		Method: "From the start of the process until every partition has committed new records. The restart after kill -9 " +
			"is immediate, so it includes the dead member's session; after a lost disk that session is over.",
	}
	for _, r := range rows {
		t.add(r.label, r.restart.Seconds, r.reference.Seconds/r.restart.Seconds, r.restart.Usage.CPUSeconds, mebibytes(r.restart.Usage.PeakRSSBytes))
	}
	return t
}

// describeRounds gives the spread behind a median.
func (r *result) describeRounds() string {
	if len(r.rounds) < 2 {
		return ""
	}
	rates := make([]string, len(r.rounds))
	for i, round := range r.rounds {
		rates[i] = formatNumber(round.rate(), 0)
	}
	return fmt.Sprintf(" The row of %s is the median of the rounds %s.", r.Contender, strings.Join(rates, "; "))
}
