package config

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// PipelinesKey holds a file's list of pipelines.
const PipelinesKey = "pipelines"

const maxPipelines = 1000

// Pipeline is one item of that list.
type Pipeline struct {
	// Label is for messages: its name as written, or else its place in the list.
	Label   string
	Line    int
	Entries []Entry
}

func readPipelines(line int, list *yaml.Node) (pipelines []Pipeline, err error) {
	switch {
	case list.Kind != yaml.SequenceNode || len(list.Content) == 0:
		return nil, lineError(line, `%s takes a list; begin each pipeline with a dash, as in "- name: orders"`, PipelinesKey)
	case len(list.Content) > maxPipelines:
		return nil, lineError(line, "there are %d pipelines, and the limit is %d; let one pipeline read many topics", len(list.Content), maxPipelines)
	}
	for i, item := range list.Content {
		p := Pipeline{Label: labelOf(item, i), Line: item.Line}
		if p.Entries, err = readPipeline(item); err != nil {
			return nil, fmt.Errorf("pipeline %s: %w", p.Label, err)
		}
		pipelines = append(pipelines, p)
	}
	return pipelines, nil
}

func readPipeline(item *yaml.Node) (entries []Entry, err error) {
	if item.Kind != yaml.MappingNode {
		return nil, lineError(item.Line, `expected keys and values, as in "- input: orders", with a space after the colon`)
	}
	for i := 0; i < len(item.Content) && err == nil; i += 2 {
		if key := item.Content[i]; isKey(key, PipelinesKey) {
			err = lineError(key.Line, "a pipeline cannot hold further pipelines; check the indent")
		} else {
			entries, err = appendEntry(entries, key, item.Content[i+1])
		}
	}
	return entries, err
}

func labelOf(item *yaml.Node, index int) string {
	for i := 0; item.Kind == yaml.MappingNode && i < len(item.Content); i += 2 {
		if name := item.Content[i+1]; isKey(item.Content[i], "name") && name.Kind == yaml.ScalarNode && name.Value != "" {
			return fmt.Sprintf("%.249s", name.Value)
		}
	}
	return "number " + strconv.Itoa(index+1)
}
