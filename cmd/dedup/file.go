package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/config"
)

// This file turns the keys of the --config file into layers.

// commaLists are the options of one value that the file may write as a list.
var commaLists = []string{"brokers", "partitions"}

// processOptions are the same for all pipelines of a file.
var processOptions = []string{fileOption, "state-dir", "memory", "listen", "log-format", "log-level"}

// listedPipeline is an item of the file's list of pipelines.
type listedPipeline struct {
	layer
	// where names the file and the pipeline.
	where string
	line  int
}

// readFile accepts the keys of every command, since one file describes a
// pipeline to all of them.
func (l *layers) readFile(known map[string]*option) error {
	text, err := config.ReadText(l.path)
	if err != nil {
		return usagef("%s: %w", dashed(fileOption), err)
	}
	file, err := config.ParseYAML(text)
	if err != nil {
		return usagef("%s: %w", l.path, err)
	}
	if l.file, err = layerOf(l.path, file.Entries, known); err != nil {
		return err
	}
	if file.Pipelines != nil && l.file.has("name") {
		return usagef("%s: each pipeline needs a name of its own; move this into one of them", l.file["name"].origin)
	}
	ofPipelines := optionsOf([]*cli.Command{{Flags: anyStageFlags()}})
	for _, p := range file.Pipelines {
		listed := listedPipeline{where: l.path + ": pipeline " + onOneLine(p.Label), line: p.Line}
		if listed.layer, err = layerOf(listed.where, p.Entries, known); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(listed.layer)) {
			if slices.Contains(processOptions, name) || ofPipelines[name] == nil {
				return usagef("%s: this is a setting of the whole process, not of one pipeline; move it to the top of the file, with no indent", listed.layer[name].origin)
			}
		}
		l.pipelines = append(l.pipelines, listed)
	}
	return nil
}

func layerOf(place string, entries []config.Entry, known map[string]*option) (layer, error) {
	found, lines := layer{}, map[string]int{}
	for _, entry := range entries {
		where := fmt.Sprintf("%s: line %d", place, entry.Line)
		o, err := optionForKey(entry.Key, known)
		if err != nil {
			return nil, usagef("%s: %w", where, err)
		}
		if first, again := lines[o.name]; again {
			return nil, usagef("%s: %s was already set on line %d", where, o.name, first)
		}
		lines[o.name], where = entry.Line, where+": "+o.name
		items, err := o.itemsOf(entry)
		if err != nil {
			return nil, usagef("%s: %w", where, err)
		}
		found[o.name] = layerValue{where, items}
	}
	return found, nil
}

func optionForKey(key string, known map[string]*option) (*option, error) {
	name := strings.ReplaceAll(strings.TrimLeft(strings.TrimSpace(key), "-"), "_", "-")
	if strings.EqualFold(name, fileOption) || strings.EqualFold(name, "yes") {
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
	closest, _ := nearest(name, append(slices.Sorted(maps.Keys(known)), config.PipelinesKey))
	return nil, fmt.Errorf("there is no key %.60q; the nearest is %s", key, closest)
}

func (o *option) itemsOf(entry config.Entry) ([]string, error) {
	switch {
	case o.name == settingsOption:
	case entry.Shape == config.Map:
		return nil, errors.New("expected a value, not further keys; check the indent, and put a value that begins with { in quotes")
	case len(entry.Values) == 0:
		return nil, errors.New("the value is missing; give one, or remove the line")
	case entry.Shape == config.List && slices.Contains(commaLists, o.name):
		return []string{strings.Join(entry.Values, ",")}, nil
	case entry.Shape == config.List && o.kind != listOption:
		return nil, errors.New("expected one value, not a list")
	}
	return entry.Values, nil
}
