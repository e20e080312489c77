package main

import (
	"errors"
	"fmt"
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
	variablePrefix = "DEDUP_"
	// settingPrefix starts a variable that holds one librdkafka setting.
	settingPrefix = variablePrefix + settingsOption + "_"
)

// commaLists are the options of one value that the file may write as a list.
var commaLists = []string{"brokers", "partitions"}

// applyLayers fills in what the command line left open: first from the
// variables, then from the file.
func applyLayers(c *cli.Context) error {
	options := optionsInForce(c)
	names := slices.Sorted(maps.Keys(options))
	for _, name := range names {
		options[name].layered = true
		if err := options[name].applyVariable(c); err != nil {
			return usagef("%s: %w", options[name].variable(), err)
		}
	}
	if path := strings.TrimSpace(c.String(fileOption)); path != "" {
		if err := applyFile(c, path, options); err != nil {
			return err
		}
	}
	v := &values{Context: c}
	for _, name := range names {
		if options[name].kind == textOption && c.IsSet(name) {
			value, err := config.Expand(c.String(name))
			v.fail(name, errors.Join(err, c.Set(name, value)))
		}
	}
	return v.err
}

// applyVariable treats an empty variable as not set.
func (o *option) applyVariable(c *cli.Context) (err error) {
	text := os.Getenv(o.variable())
	var items []string
	switch {
	case o.name == settingsOption:
		items, err = config.SplitProperties(text)
		items = append(items, settingVariables()...)
	case strings.TrimSpace(text) == "":
	case o.kind == listOption:
		items, err = config.SplitList(text)
	default:
		items = []string{strings.TrimSpace(text)}
	}
	if err != nil {
		return err
	}
	return o.apply(c, o.variable(), items)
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
		if items, err = weakerSettings(c.StringSlice(o.name), items); err != nil {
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
	for _, item := range items {
		err = errors.Join(err, c.Set(o.name, item))
	}
	return err
}

// applyFile accepts the keys of every command, since one file describes a
// pipeline to all of them.
func applyFile(c *cli.Context, path string, inForce map[string]*option) error {
	text, err := config.ReadText(path)
	if err != nil {
		return usagef("%s: %w", dashed(fileOption), err)
	}
	entries, err := config.ParseYAML(text)
	if err != nil {
		return usagef("%s: %w", path, err)
	}
	known, lines := optionsOf(everyCommand(c.App.Commands)), map[string]int{}
	for _, entry := range entries {
		where := fmt.Sprintf("%s: line %d", path, entry.Line)
		o, err := optionForKey(entry.Key, known)
		if err != nil {
			return usagef("%s: %w", where, err)
		}
		if first, again := lines[o.name]; again {
			return usagef("%s: %s was already set on line %d", where, o.name, first)
		}
		lines[o.name], where = entry.Line, where+": "+o.name
		items, err := o.itemsOf(entry)
		if err == nil && inForce[o.name] != nil {
			err = inForce[o.name].apply(c, where, items)
		}
		if err != nil {
			return usagef("%s: %w", where, err)
		}
	}
	return nil
}

func optionForKey(key string, known map[string]*option) (*option, error) {
	name := strings.ReplaceAll(strings.TrimLeft(strings.TrimSpace(key), "-"), "_", "-")
	if strings.EqualFold(name, fileOption) || strings.ToLower(name) == "yes" {
		return nil, fmt.Errorf("%s cannot be set in the file; give it as a flag", name)
	}
	for _, o := range known {
		if strings.EqualFold(o.name, name) {
			return o, nil
		}
	}
	if strings.Contains(key, ".") {
		return nil, fmt.Errorf("there is no key %.60q; a librdkafka setting belongs under the key %s, indented", key, settingsOption)
	}
	closest, _ := nearest(name, slices.Sorted(maps.Keys(known)))
	return nil, fmt.Errorf("there is no key %.60q; the nearest is %s", key, closest)
}

func (o *option) itemsOf(entry config.Entry) ([]string, error) {
	switch {
	case o.name == settingsOption:
	case entry.Shape == config.Map:
		return nil, errors.New("expected a value, not further keys; check the indent")
	case len(entry.Values) == 0:
		return nil, errors.New("the value is missing; give one, or remove the line")
	case entry.Shape == config.List && slices.Contains(commaLists, o.name):
		return []string{strings.Join(entry.Values, ",")}, nil
	case entry.Shape == config.List && o.kind != listOption:
		return nil, errors.New("expected one value, not a list")
	}
	return entry.Values, nil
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
