package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// This file prints the results of a scope's targets. A target's text is a list of
// paragraphs, so that what several targets say alike is printed once.

// present prints the results that are not nil, and returns the worst failure.
func present[Result any](s *scope, results []*Result, describe func(*target, *Result) []string) error {
	return errors.Join(printResults(s, results, describe), s.failure())
}

func printResults[Result any](s *scope, results []*Result, describe func(*target, *Result) []string) error {
	switch {
	case !s.Bool("json"):
		return printLines(s.App.Writer, describeAll(s, results, describe))
	case s.many:
		return s.writeJSON(func(i int, out io.Writer) error {
			if results[i] == nil {
				return nil
			}
			return json.NewEncoder(out).Encode(results[i])
		})
	case results[0] != nil:
		return json.NewEncoder(s.App.Writer).Encode(results[0])
	}
	return nil
}

// paragraph keeps lines together that make no sense apart.
func paragraph(lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return []string{strings.Join(lines, "\n")}
}

// describeAll gives each pipeline's targets their headings. Paragraphs that all of them have come last.
func describeAll[Result any](s *scope, results []*Result, describe func(*target, *Result) []string) (lines []string) {
	texts := map[*target][]string{}
	var told []*target
	for i, t := range s.targets {
		if results[i] != nil {
			texts[t], told = describe(t, results[i]), append(told, t)
		}
	}
	if !s.many {
		return texts[s.targets[0]]
	}
	for _, targets := range groupBy(told, func(t *target) string { return t.complete.Name }) {
		var common []string
		if len(targets) > 1 {
			common = slices.DeleteFunc(slices.Clone(texts[targets[0]]), func(text string) bool {
				return slices.ContainsFunc(targets, func(t *target) bool { return !slices.Contains(texts[t], text) })
			})
		}
		own := func(t *target) string {
			return strings.Join(slices.DeleteFunc(slices.Clone(texts[t]), func(text string) bool { return slices.Contains(common, text) }), "\n")
		}
		for _, alike := range groupBy(targets, own) {
			lines = appendSection(lines, headingOfEach(alike), own(alike[0]))
		}
		lines = appendSection(lines, headingOfEach(targets), strings.Join(common, "\n"))
	}
	return lines
}

func appendSection(lines []string, heading, text string) []string {
	if text == "" {
		return lines
	}
	if len(lines) > 0 {
		lines = append(lines, "")
	}
	lines = append(lines, capitalized(heading)+":")
	for line := range strings.SplitSeq(text, "\n") {
		lines = append(lines, strings.TrimRight("  "+line, " "))
	}
	return lines
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// groupBy keeps the order in which the keys first appear.
func groupBy[Item any](items []Item, keyOf func(Item) string) (groups [][]Item) {
	places := map[string]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := places[key]; !seen {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], item)
	}
	return groups
}

// headingOf names targets of one pipeline.
func headingOf(targets []*target) string {
	var topics []string
	for _, t := range targets {
		if t.topic != "" {
			topics = append(topics, t.topic)
		}
	}
	heading := "pipeline " + targets[0].complete.Name
	if len(topics) > 0 {
		heading += ", " + english.PluralWord(len(topics), "input", "") + " " + nameSome(topics)
	}
	return heading
}

// headingOfEach is for a text that holds for each of the targets, and is not their sum.
func headingOfEach(targets []*target) string {
	if len(targets) > 1 {
		return headingOf(targets) + ", each"
	}
	return headingOf(targets)
}

// nameSome lists names, or the first few of many.
func nameSome(names []string) string {
	const most = 5
	if len(names) > most {
		names = append(slices.Clone(names[:most-1]), fmt.Sprint(len(names)-most+1, " more"))
	}
	return english.WordSeries(names, "and")
}

// writeJSON writes one document for all targets. write gives a target's result as JSON, or
// nothing. It may do the target's work, so that no result need be held.
func (s *scope) writeJSON(write func(i int, out io.Writer) error) (err error) {
	out := bufio.NewWriter(s.App.Writer) // It keeps its first error for Flush.
	fmt.Fprint(out, `{"results":[`)
	for i, t := range s.targets {
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		fmt.Fprintf(out, "\n{%s", jsonMember("pipeline", t.complete.Name))
		if t.topic != "" {
			fmt.Fprint(out, ",", jsonMember("topic", t.topic))
		}
		if err = errors.Join(err, write(i, &prefixed{out, `,"result":`})); t.err != nil {
			fmt.Fprint(out, ",", jsonMember("error", t.reason()))
		}
		fmt.Fprint(out, "}")
	}
	fmt.Fprintln(out, "]}")
	return errors.Join(err, out.Flush())
}

func jsonMember(name, value string) string {
	text, _ := json.Marshal(value) // A string cannot fail.
	return fmt.Sprintf("%q:%s", name, text)
}

// prefixed writes its prefix before the first bytes, if there are any.
type prefixed struct {
	out    io.Writer
	prefix string
}

func (p *prefixed) Write(data []byte) (int, error) {
	if _, err := io.WriteString(p.out, p.prefix); err != nil {
		return 0, err
	}
	p.prefix = ""
	return p.out.Write(data)
}

// failure returns the errors of all targets, each once, with the exit status of the worst.
func (s *scope) failure() error {
	failed := slices.DeleteFunc(slices.Clone(s.targets), func(t *target) bool { return t.err == nil })
	if len(failed) == 0 {
		return nil
	} else if !s.many {
		return failed[0].err
	}
	var all manyErrors
	for _, alike := range groupBy(failed, func(t *target) string { return t.complete.Name + " " + t.reason() }) {
		all.lines, all.status = append(all.lines, headingOf(alike)+": "+alike[0].reason()), max(all.status, exitStatus(alike[0].err))
	}
	return all
}

// reason is the target's failure, without the input's name that a library may have put before it.
func (t *target) reason() string { return strings.TrimPrefix(errorText(t.err), "input "+t.topic+": ") }

// manyErrors has the texts of several errors, with their advice.
type manyErrors struct {
	lines  []string
	status int
}

func (e manyErrors) Error() string { return strings.Join(e.lines, "\n") }

// confirmRest asks once for all targets, after it has named those that have failed.
func (s *scope) confirmRest(from io.Reader, question string) error {
	if err := s.failure(); err != nil && s.many && !s.Bool("yes") {
		fmt.Fprintf(s.App.ErrWriter, "This does not cover:\n%v\n", err)
	}
	if s.many {
		defer fmt.Fprintln(s.App.ErrWriter) // It sets the results apart from the plans.
	}
	return confirmFrom(s.Context, from, question)
}

// anyLeft reports whether a target has not failed.
func (s *scope) anyLeft() bool {
	return slices.ContainsFunc(s.targets, func(t *target) bool { return t.err == nil })
}
