package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var reference = regexp.MustCompile(`\$\{(env|file):([^{}]+)\}`)

// Expand replaces ${env:NAME} with a variable's value, and ${file:PATH} with
// a file's text less its last line ends. What they hold is not expanded again.
func Expand(value string) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(value, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		text, failure := resolve(parts[1], strings.TrimSpace(parts[2]))
		err = cmp.Or(err, failure)
		return text
	})
	return expanded, err
}

func resolve(kind, name string) (string, error) {
	if kind == "file" {
		text, err := ReadText(name)
		return strings.TrimRight(text, "\n"), err
	}
	text, found := os.LookupEnv(name)
	if !found {
		return "", fmt.Errorf("the variable %s is not set", name)
	}
	return text, nil
}

// ParseSwitch reads the usual words for on and off.
func ParseSwitch(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("expected true or false")
}

// listItem reaches to the next comma that is not in a quoted name, like ["a,b"].
var listItem = regexp.MustCompile(`(?:\["(?:[^"\\]|\\.)*"\]|[^,])+`)

var startsExpression = regexp.MustCompile(`(?i)(^|,)\s*cel\s*:`)

// SplitList reads a list from a variable: a JSON array, or items between
// commas or line ends. The paths of a content-except field stay together, and
// so does a quoted name. A cel: field takes the rest of its line, which package field splits.
func SplitList(text string) (items []string, err error) {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "[") {
		if json.Unmarshal([]byte(text), &items) != nil {
			return nil, errors.New(`a list in brackets must be a JSON array of strings, as in ["key", "json:a"]`)
		}
		return items, nil
	}
	for line := range strings.Lines(text) {
		inPaths, expression := false, ""
		if at := startsExpression.FindStringIndex(line); at != nil {
			line, expression = line[:at[0]], strings.TrimSpace(strings.TrimPrefix(line[at[0]:], ","))
		}
		for _, item := range listItem.FindAllString(line, -1) {
			switch item = strings.TrimSpace(item); {
			case item == "":
			case inPaths && (!strings.Contains(item, ":") || strings.HasPrefix(item, `["`)):
				items[len(items)-1] += "," + item
			default:
				items, inPaths = append(items, item), strings.HasPrefix(strings.ToLower(item), "content-except:")
			}
		}
		if expression != "" {
			items = append(items, expression)
		}
	}
	return items, nil
}

var nextProperty = regexp.MustCompile(`[,\s]\s*(\w+(?:\.\w+)+\s*=)`)

// SplitProperties is SplitList for NAME=VALUE. A value may hold commas, so an
// item ends only where a dotted name and an equals sign follow, or with its line.
func SplitProperties(text string) (items []string, err error) {
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		return SplitList(text)
	}
	for line := range strings.Lines(nextProperty.ReplaceAllString(text, "\n$1")) {
		if line = strings.TrimSpace(line); line != "" {
			items = append(items, line)
		}
	}
	return items, nil
}
