package main

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

type optionKind int

const (
	textOption optionKind = iota
	listOption
	switchOption
)

// option is a flag that a variable or the file can set too. A plain cli.Flag
// counts only on the command line.
type option struct {
	cli.Flag
	kind           optionKind
	name, fallback string
	// usage has the value's placeholder between backquotes.
	usage string
	// origin is where the value came from, if not from the command line.
	origin string
	// given are its values on the command line. layered says that later values come from elsewhere.
	given   []string
	layered bool
}

// list embeds the library's own type, which alone can be told not to split
// values at commas.
type list struct {
	*cli.StringSliceFlag
	option *option
}

func (l list) String() string { return l.option.String() }

// optionOf returns nil for a plain flag.
func optionOf(flag cli.Flag) *option {
	if l, ok := flag.(list); ok {
		return l.option
	}
	o, _ := flag.(*option)
	return o
}

func textFlag(name, fallback, usage string) cli.Flag {
	return &option{Flag: &cli.StringFlag{Name: name, Value: fallback}, kind: textOption, name: name, fallback: fallback, usage: usage}
}

func listFlag(name, usage string) cli.Flag {
	flag := &cli.StringSliceFlag{Name: name, KeepSpace: true}
	return list{flag, &option{Flag: flag, kind: listOption, name: name, usage: usage}}
}

func switchFlag(name, usage string) cli.Flag {
	return &option{Flag: &cli.BoolFlag{Name: name}, kind: switchOption, name: name, usage: usage}
}

func (o *option) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

// placeholder is the word for the option's value in --help. It also tells the kind of value.
func (o *option) placeholder() string {
	if parts := strings.Split(o.usage, "`"); len(parts) > 2 {
		return parts[1]
	}
	return "VALUE"
}

// IsVisible implements cli.VisibleFlag.
func (o *option) IsVisible() bool { return true }

// String is the option's line in --help: its form, a tab and its meaning.
func (o *option) String() string {
	form, meaning := dashed(o.name), strings.ReplaceAll(o.usage, "`", "")
	if o.kind != switchOption {
		form += " " + o.placeholder()
	}
	if o.fallback != "" {
		meaning += " (default: " + o.fallback + ")"
	}
	return form + "\t" + meaning
}

// optionsOf returns the options of the commands, by name. The first one wins.
func optionsOf(commands []*cli.Command) map[string]*option {
	options := map[string]*option{}
	for _, command := range commands {
		for _, flag := range command.Flags {
			if o := optionOf(flag); o != nil && options[o.name] == nil {
				options[o.name] = o
			}
		}
	}
	return options
}

// optionsInForce returns those of the running command and its parents.
func optionsInForce(c *cli.Context) map[string]*option {
	var commands []*cli.Command
	for _, level := range c.Lineage() {
		if level.Command != nil {
			commands = append(commands, level.Command)
		}
	}
	return optionsOf(commands)
}

// values reads a command's flags and keeps the first fault among them.
type values struct {
	*cli.Context
	err error
	// remarks are for the log.
	remarks []func(*slog.Logger)
	// windowFlag is the flag that has set the window, if that is not --window.
	windowFlag string
}

// text returns a flag's value without the space around it.
func (v *values) text(name string) string { return strings.TrimSpace(v.String(name)) }

func (v *values) fail(name string, err error) {
	if v.err != nil || err == nil {
		return
	}
	where := dashed(name)
	if o := optionsInForce(v.Context)[name]; o != nil && o.origin != "" {
		where = o.origin
	}
	v.err = usagef("%s: %w", where, err)
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// parsed returns a flag's value as parse reads it, or zero if it has none.
func parsed[Value any](v *values, name string, parse func(string) (Value, error)) (value Value) {
	if text := v.text(name); text != "" {
		var err error
		value, err = parse(text)
		v.fail(name, err)
	}
	return value
}

// positive makes parse refuse zero, which further on would mean the default.
func positive[Number ~int64](parse func(string) (Number, error)) func(string) (Number, error) {
	return func(text string) (Number, error) {
		number, err := parse(text)
		if err == nil && number == 0 {
			err = fmt.Errorf("%q is zero; give more than that", text)
		}
		return number, err
	}
}

// oneOf returns a parser of the words in choices, in any letter case.
func oneOf[Value any](choices map[string]Value, listed string) func(string) (Value, error) {
	return func(text string) (Value, error) {
		value, known := choices[strings.ToLower(text)]
		if !known {
			return value, fmt.Errorf("%q is not a choice: use %s", text, listed)
		}
		return value, nil
	}
}

// count returns a parser of a number of things.
func count(things string, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < 1 || number > most {
			return 0, fmt.Errorf("%q is not a number of %s from 1 to %d", text, things, most)
		}
		return number, nil
	}
}
