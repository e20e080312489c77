package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Shape is how a value was written.
type Shape int

// The shapes. The values of a Map read "KEY=VALUE".
const (
	Scalar Shape = iota
	List
	Map
)

// Entry is one key of a file. Its values are the text as written, so that
// 0123 and no stay what they are.
type Entry struct {
	Key    string
	Line   int
	Shape  Shape
	Values []string
}

// File is a configuration file. Its keys and its pipelines are in order.
type File struct {
	Entries []Entry
	// Pipelines is nil unless the file has the key PipelinesKey, which is not among Entries.
	Pipelines []Pipeline
}

// ParseYAML reads a YAML mapping.
func ParseYAML(text string) (file File, _ error) {
	root, err := parseDocument(text)
	if root == nil {
		return File{}, err
	}
	if root.Kind != yaml.MappingNode {
		return File{}, lineError(root.Line, `expected keys and values, as in "input: orders", with a space after the colon`)
	}
	for i, listedOn := 0, 0; i < len(root.Content); i += 2 {
		switch key, value := root.Content[i], root.Content[i+1]; {
		case !isKey(key, PipelinesKey):
			file.Entries, err = appendEntry(file.Entries, key, value)
		case listedOn > 0:
			err = lineError(key.Line, "%s was already set on line %d; make one list of both", PipelinesKey, listedOn)
		default:
			listedOn = key.Line
			file.Pipelines, err = readPipelines(key.Line, value)
		}
		if err != nil {
			return File{}, err
		}
	}
	return file, nil
}

func isKey(node *yaml.Node, name string) bool {
	return strings.EqualFold(strings.TrimSpace(node.Value), name)
}

func appendEntry(entries []Entry, key, value *yaml.Node) ([]Entry, error) {
	entry := Entry{Key: key.Value, Line: key.Line}
	err := entry.read(value)
	return append(entries, entry), err
}

// parseDocument returns the one document that is not empty, if there is one.
func parseDocument(text string) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(err, text)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, lineError(document.Line, "a second document begins; for several pipelines, list them under the key %s", PipelinesKey)
		default:
			root = document.Content[0]
		}
	}
}

// barePlaceholder is a value that YAML takes for the start of a map.
var barePlaceholder = regexp.MustCompile(`(?m)^[^#"'\n]*: +\{topic\}`)

var (
	// bareColon is an unquoted value in which YAML finds a second key.
	bareColon = regexp.MustCompile(`(?m)^[ -]*[\w.-]+: +[^\s"'\[{#|>&][^#\n]*:(?: |\r?$)`)
	// bareExpression is an unquoted one in a list between brackets.
	bareExpression = regexp.MustCompile(`(?m)^[^#\n]*: +\[(?:[^#\n]*, *| *)cel:`)
	// holdsCommas matches a field that may have commas of its own, and isField anything that can follow it in a list.
	holdsCommas = regexp.MustCompile(`(?i)^(?:content-except|cel)\s*:`)
	isField     = regexp.MustCompile(`(?i):|^\s*(?:key|value|content|avro|key-avro)\s*(?:,|$)`)
)

// isCutAtComma reports whether YAML has made two items of one field, in a list between brackets.
func isCutAtComma(list *yaml.Node) bool {
	for i := 1; i < len(list.Content) && list.Style&yaml.FlowStyle != 0; i++ {
		first, next := list.Content[i-1], list.Content[i]
		if first.Style == 0 && holdsCommas.MatchString(first.Value) && next.Kind == yaml.ScalarNode && !isField.MatchString(next.Value) {
			return true
		}
	}
	return false
}

func explainSyntax(err error, text string) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if before, _, found := strings.Cut(text, "\u00a0"); found {
		return fmt.Errorf("%s; line %d has a no-break space, which YAML does not take for a space", message, strings.Count(before, "\n")+1)
	}
	if before, _, found := strings.Cut("\n"+text, "\n```"); found {
		return lineError(strings.Count(before, "\n")+1, "remove the fence of backticks, which is Markdown and not YAML")
	}
	if at := barePlaceholder.FindStringIndex(text); at != nil {
		return lineError(strings.Count(text[:at[0]], "\n")+1, `put a value that begins with {topic} in quotes, as in "{topic}.unique"`)
	}
	if at := bareColon.FindStringIndex(text); at != nil && strings.Contains(message, "mapping values are not allowed") {
		return lineError(strings.Count(text[:at[0]], "\n")+1, `put a value that holds a colon and a space in quotes, as in id: "cel:has(value.id) ? value.id : key"`)
	}
	if at := bareExpression.FindStringIndex(text); at != nil && strings.Contains(message, "',' or ']'") {
		return lineError(strings.Count(text[:at[0]], "\n")+1, `put an expression between brackets in quotes, as in [key, "cel:value.items[0]"]`)
	}
	if strings.Contains(message, "unknown anchor") {
		// The library quotes the value.
		return errors.New("a value starts with *, which YAML takes for an alias; put it in quotes")
	}
	return errors.New(message + "; indent with spaces, and quote values that hold special characters")
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (e *Entry) read(node *yaml.Node) error {
	switch {
	case isNull(node):
		return nil
	case node.Kind == yaml.MappingNode:
		e.Shape = Map
		return e.addPairs("", node)
	case node.Kind != yaml.SequenceNode:
		return e.add("", node)
	}
	if e.Shape = List; isCutAtComma(node) {
		return lineError(node.Line, `between brackets a comma ends an item; put an item that holds commas in quotes, as in ["content-except:a,b"]`)
	}
	for _, item := range node.Content {
		if err := e.add("", item); err != nil {
			return err
		}
	}
	return nil
}

// addPairs joins the keys of nested maps with dots.
func (e *Entry) addPairs(prefix string, node *yaml.Node) error {
	const maxNameBytes = 200
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		name := prefix + key.Value
		if len(name) > maxNameBytes {
			return lineError(key.Line, "a name is longer than the limit of %d characters", maxNameBytes)
		}
		if first, again := lines[name]; again {
			return lineError(key.Line, "%s was already set on line %d", name, first)
		}
		lines[name] = key.Line
		var err error
		if value.Kind == yaml.MappingNode {
			err = e.addPairs(name+".", value)
		} else {
			err = e.add(name+"=", value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *Entry) add(prefix string, node *yaml.Node) error {
	line := node.Line
	aliased := node.Kind == yaml.AliasNode
	if aliased {
		node = node.Alias
	}
	switch {
	case node.Kind != yaml.ScalarNode && aliased:
		return lineError(line, "expected a single value, which is all that an alias may stand for; put what pipelines share at the top of the file")
	case node.Kind != yaml.ScalarNode:
		return lineError(line, "expected a single value; put it in quotes if it holds brackets, or a colon and a space")
	case !strings.HasPrefix(node.Tag, "!!"):
		return lineError(line, "a value starts with !, which YAML takes for a tag; put it in quotes")
	case isNull(node):
		return lineError(line, "a value is missing; put it in quotes if it starts with # or &")
	}
	e.Values = append(e.Values, prefix+node.Value)
	return nil
}
