package main

import (
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/field"
)

// remark notes something odd about how the settings were given, for the log.
func (v *values) remark(level slog.Level, message string, attrs ...slog.Attr) {
	v.remarks = append(v.remarks, func(log *slog.Logger) {
		if said, key := layersOf(v.Context).said, fmt.Sprint(message, attrs); !said[key] {
			said[key] = true
			log.LogAttrs(v.Context.Context, level, message, attrs...)
		}
	})
}

func (v *values) logRemarks(log *slog.Logger) {
	for _, write := range v.remarks {
		write(log)
	}
}

// remarkOnMistakes warns of what is valid, but may not be what was meant.
func (v *values) remarkOnMistakes() {
	misspelt := misspeltVariables(v.App)
	for _, variable := range slices.Sorted(maps.Keys(misspelt)) {
		v.remark(slog.LevelWarn, "ignoring an unknown variable", slog.String("variable", variable), slog.String("nearest", misspelt[variable]))
	}
	options := optionsInForce(v.Context)
	for _, name := range slices.Sorted(maps.Keys(options)) {
		v.remarkOnRepeat(options[name])
		if written := v.ambiguous(name); written != "" {
			v.remark(slog.LevelWarn, written+" is read as minutes, not months; write m for minutes, or days for months, as in 30d")
		}
	}
	if pattern := v.text(patternOption); looksLikeGlob.MatchString(pattern) {
		v.remark(slog.LevelWarn, "the pattern is a regular expression, in which * repeats the character before it; for any text, write .*", slog.String("pattern", pattern))
	}
	for _, list := range [...]struct{ name, what string }{{"id", "this id"}, {"changed", "what is compared"}} {
		for _, text := range field.Split(v.StringSlice(list.name)) {
			if field.LooksLikeSeveral(text) {
				v.remark(slog.LevelWarn, list.what+" is read as one field; for several, write each in full with commas between, as in json:a,json:b", slog.String(list.name, text))
			}
		}
	}
}

// looksLikeGlob finds a star that repeats a letter, a digit or a separator.
var looksLikeGlob = regexp.MustCompile(`(^|[^\\])[\w-]\*|\\\.\*`)

// secretValues are the placeholders of the values that may hold a secret.
var secretValues = []string{"URL", "USER:PASSWORD", "TOKEN"}

func (v *values) remarkOnRepeat(o *option) {
	if !slices.ContainsFunc(o.given, func(text string) bool { return text != o.given[0] }) {
		return
	}
	attrs := []slog.Attr{slog.String("flag", dashed(o.name))}
	if last := len(o.given) - 1; !slices.Contains(secretValues, o.placeholder()) {
		attrs = append(attrs, slog.String("in_force", o.given[last]), slog.String("ignored", strings.Join(o.given[:last], " ")))
	}
	v.remark(slog.LevelWarn, repeatRemark, attrs...)
}

const repeatRemark = "a flag that takes one value is given more than once; the last is in force"

// ambiguous returns where and how a duration is written, if it may mean months.
func (v *values) ambiguous(name string) string {
	o := optionsInForce(v.Context)[name]
	if o == nil || !slices.Contains([]string{"TIME", "POINT"}, o.placeholder()) || !units.MayMeanMonths(v.text(name)) {
		return ""
	}
	if o.origin != "" {
		return o.origin + ": " + v.text(name)
	}
	return dashed(name) + " " + v.text(name)
}

// Apply implements cli.Flag. It records every value that the command line gives,
// since the library keeps only the last.
func (o *option) Apply(set *flag.FlagSet) error {
	if err := o.Flag.Apply(set); err != nil {
		return err
	}
	defined := set.Lookup(o.name)
	o.given, o.layered, defined.Value = nil, false, recordingValue{defined.Value, o}
	return nil
}

// recordingValue is a flag's value that records in its option each text that it is set to.
type recordingValue struct {
	flag.Value
	option *option
}

func (w recordingValue) Set(text string) error {
	err := w.Value.Set(text)
	if !w.option.layered {
		w.option.given = append(w.option.given, w.String())
	}
	return err
}

// String allows for the zero value, which package flag tries when it prints its usage.
func (w recordingValue) String() string {
	if w.Value == nil {
		return ""
	}
	return w.Value.String()
}

// IsBoolFlag tells package flag that a switch takes no value.
func (w recordingValue) IsBoolFlag() bool { return w.option.kind == switchOption }
