package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/config"
)

const (
	fileOption     = "config"
	inputOption    = "input"
	patternOption  = "input-pattern"
	variablePrefix = "DEDUP_"
	// settingPrefix starts a variable that holds one librdkafka setting.
	settingPrefix = variablePrefix + settingsOption + "_"
)

// layer is what one source of settings says, by the names of the options.
type layer map[string]layerValue

type layerValue struct {
	// origin is "" for the command line.
	origin string
	items  []string
}

func (l layer) has(name string) bool { return len(l[name].items) > 0 }

// hasInputs treats the two options as one setting, which a stronger layer replaces as a whole.
func (l layer) hasInputs() bool { return l.has(inputOption) || l.has(patternOption) }

func (l layer) without(names ...string) layer {
	rest := maps.Clone(l)
	for _, name := range names {
		delete(rest, name)
	}
	return rest
}

// layers are a command's sources of settings, the strongest first.
type layers struct {
	flags, variables layer
	// pipelines is nil unless the file lists some.
	pipelines []listedPipeline
	file      layer
	path      string
	// said has the remarks that are in the log, since many pipelines may give the same.
	said map[string]bool
}

type layersKey struct{}

// layersOf returns those that applyLayers has read.
func layersOf(c *cli.Context) *layers {
	l, _ := c.Context.Value(layersKey{}).(*layers)
	return l
}

// applyLayers fills in what the command line left open: first from the
// variables, then from the file, apart from its list of pipelines.
func applyLayers(c *cli.Context) error {
	options, known := optionsInForce(c), optionsOf(everyCommand(c.App.Commands))
	l := &layers{flags: layer{}, variables: layer{}, said: map[string]bool{}}
	c.Context = context.WithValue(c.Context, layersKey{}, l)
	for name, o := range options {
		if o.layered = true; o.kind == listOption {
			l.flags[name] = layerValue{items: c.StringSlice(name)}
		} else if len(o.given) > 0 {
			l.flags[name] = layerValue{items: o.given[len(o.given)-1:]}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		items, err := known[name].readVariable()
		if err != nil && options[name] != nil {
			return usagef("%s: %w", known[name].variable(), err)
		}
		l.variables[name] = layerValue{known[name].variable(), items}
	}
	if err := fill(c, options, l.variables); err != nil {
		return err
	}
	if l.path = strings.TrimSpace(c.String(fileOption)); l.path != "" {
		if err := l.readFile(known); err != nil {
			return err
		}
	}
	if err := fill(c, options, l.file); err != nil {
		return err
	}
	return expand(c, options)
}

// fill gives the options the values of the layers, the strongest first.
func fill(c *cli.Context, options map[string]*option, sources ...layer) error {
	for _, source := range sources {
		if c.IsSet(inputOption) || c.IsSet(patternOption) {
			source = source.without(inputOption, patternOption)
		}
		for _, name := range slices.Sorted(maps.Keys(source)) {
			if o, value := options[name], source[name]; o != nil {
				if err := o.apply(c, value.origin, value.items); err != nil {
					return usagef("%s: %w", cmp.Or(value.origin, dashed(name)), err)
				}
			}
		}
	}
	return nil
}

// expand replaces the references to variables and files in the options that take one value.
func expand(c *cli.Context, options map[string]*option) error {
	v := &values{Context: c}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if options[name].kind == textOption && c.IsSet(name) && !isSparedByFile(c, name) {
			value, err := config.Expand(c.String(name))
			v.fail(name, errors.Join(err, c.Set(name, value)))
		}
	}
	return v.err
}

// readVariable treats an empty variable as not set.
func (o *option) readVariable() (items []string, err error) {
	switch text := os.Getenv(o.variable()); {
	case o.name == settingsOption:
		items, err = config.SplitProperties(text)
		items = append(items, settingVariables()...)
	case strings.TrimSpace(text) == "":
	case o.kind == listOption:
		items, err = config.SplitList(text)
	default:
		items = []string{strings.TrimSpace(text)}
	}
	return items, err
}

// settingVariables reads DEDUP_X_SASL_PASSWORD as sasl.password. Two
// underscores stand for one.
func settingVariables() (settings []string) {
	dotted := strings.NewReplacer("__", "_", "_", ".")
	for _, entry := range os.Environ() {
		entry, ok := strings.CutPrefix(entry, settingPrefix)
		if name, value, _ := strings.Cut(entry, "="); ok && value != "" {
			settings = append(settings, dotted.Replace(name)+"="+value)
		}
	}
	return settings
}

// apply gives the option its value, unless a stronger layer has.
func (o *option) apply(c *cli.Context, origin string, items []string) (err error) {
	switch {
	case o.name == settingsOption:
		if items, err = weakerSettings(c.StringSlice(o.name), items); err != nil || len(items) == 0 {
			return err
		}
	case len(items) == 0 || c.IsSet(o.name):
		return nil
	case o.kind == switchOption:
		on, err := config.ParseSwitch(items[0])
		if err != nil {
			return err
		}
		items = []string{strconv.FormatBool(on)}
	default:
		o.origin = origin
	}
	if o.kind == listOption {
		// In this form, the library never splits an item at its commas.
		return c.Set(o.name, cli.NewStringSlice(append(c.StringSlice(o.name), items...)...).Serialize())
	}
	return c.Set(o.name, items[0])
}

// misspeltVariables maps each DEDUP_* variable that is nearly an option's to
// that one. Others are not reported: Kubernetes sets some for a service named dedup.
func misspeltVariables(app *cli.App) map[string]string {
	var known []string
	for _, o := range optionsOf(everyCommand(app.Commands)) {
		known = append(known, strings.TrimPrefix(o.variable(), variablePrefix))
	}
	misspelt := map[string]string{}
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || strings.HasPrefix(variable, settingPrefix) {
			continue
		}
		if closest, likeness := nearest(name, known); closest != name && likeness > 0.9 {
			misspelt[variable] = variablePrefix + closest
		}
	}
	return misspelt
}
