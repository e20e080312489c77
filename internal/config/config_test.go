package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTextIsReadInEveryUsualEncoding(t *testing.T) {
	for _, data := range []string{"é\nb", "\ufeffé\r\nb", "é\rb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "\xfe\xff\x00\xe9\x00\n\x00b"} {
		if text, err := decode([]byte(data)); text != "é\nb" || err != nil {
			t.Errorf("%q gives %q, %v", data, text, err)
		}
	}
	for data, want := range map[string]string{"\xe9\n": "UTF-8", "a\x00b\x00": "UTF-8", strings.Repeat("#", maxFileBytes+1): "1 MiB"} {
		if _, err := decode([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.9q gives %v, want %q", data, err, want)
		}
	}
}

const sampleYAML = "---\nname: &n 0123\nid: [key, *n]\nX:\n  sasl:\n    password: no\n  debug: a,b\nempty:\n---\n"

func TestYAMLValuesStayAsWritten(t *testing.T) {
	want := []Entry{
		{"name", 2, Scalar, []string{"0123"}}, {"id", 3, List, []string{"key", "0123"}},
		{"X", 4, Map, []string{"sasl.password=no", "debug=a,b"}}, {"empty", 8, Scalar, nil},
	}
	if got, err := ParseYAML(sampleYAML); !reflect.DeepEqual(got, File{Entries: want}) || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

const samplePipelines = "id: &i key\nPipelines:\n- name: a\n  X: {b: c}\n- {input: [d, *i]}\n"

func TestPipelinesAreReadApartFromTheirDefaults(t *testing.T) {
	want := File{[]Entry{{"id", 1, Scalar, []string{"key"}}}, []Pipeline{
		{"a", 3, []Entry{{"name", 3, Scalar, []string{"a"}}, {"X", 4, Map, []string{"b=c"}}}},
		{"number 2", 5, []Entry{{"input", 5, List, []string{"d", "key"}}}},
	}}
	if got, err := ParseYAML(samplePipelines); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestYAMLFaultsAreNamedWithoutTheValue(t *testing.T) {
	for text, want := range map[string]string{
		"a: *hunter2":                       "starts with *",
		"a: !hunter2":                       "line 1: a value starts with !",
		"X:\n  p: #hunter2":                 "line 2: a value is missing",
		"X:\n  p: &hunter2":                 "line 2: a value is missing",
		"X:\n  p: hunter2\n  p: b":          "line 3: p was already set on line 2",
		"a: 1\nb:\u00a0hunter2\nc: 1":       "line 2 has a no-break space",
		"```yaml\na: hunter2\n```":          "line 1: remove the fence",
		"a: hunter2\n```\n":                 "line 2: remove the fence",
		"a:hunter2":                         "a space after the colon",
		"a: 1\n---\nb: hunter2":             "a second document",
		"X:\n\tp: hunter2":                  "line 2",
		"id:\n- json: hunter2":              "line 2: expected a single value",
		"a: &a [*a]":                        "expected a single value",
		"a: " + strings.Repeat("[", 20_000): "depth",

		"id: cel:has(value.id) ? hunter2 : key":                      "line 1: put a value that holds a colon and a space in quotes",
		"a: 1\nid: [key, cel:value.hunter2[0]]":                      "line 2: put an expression between brackets in quotes",
		"a: 1\nchanged: [content-except:a,hunter2]":                  "line 2: between brackets a comma ends an item",
		"a: 1\nb: {topic}.hunter2":                                   "line 2: put a value that begins with {topic} in quotes",
		"pipelines:":                                                 "line 1: pipelines takes a list",
		"pipelines:\n  a: {input: hunter2}":                          "begin each pipeline with a dash",
		"pipelines: [hunter2]":                                       "pipeline number 1: line 1: expected keys",
		"pipelines: [{}]\npipelines: [{}]":                           "line 2: pipelines was already set on line 1",
		"pipelines:\n- pipelines: [{}]":                              "cannot hold further pipelines",
		"pipelines:\n- a: !hunter2\n  name: n":                       "pipeline n: line 2: a value starts with !",
		"pipelines:\n- &a {b: c}\n- <<: *a":                          "at the top of the file",
		"pipelines: [" + strings.Repeat("{},", maxPipelines+1) + "]": "the limit is 1000",
	} {
		if _, err := ParseYAML(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}

const sampleProperties = "# note\n! note\n Sasl.Password = a\\b=#c\\\nx.y: h:1,\\\n   h:2\n\nsasl.jaas.config=m \\\nuser=1;\nempty=\n"

func TestProperties(t *testing.T) {
	want := []Property{{"sasl.password", `a\b=#c\`, 3}, {"x.y", "h:1,h:2", 4}, {"sasl.jaas.config", "m user=1;", 7}, {"empty", "", 9}}
	if got, err := ParseProperties(sampleProperties); !slices.Equal(got, want) || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	_, err := ParseProperties("a=b\nsasl.password hunter2=")
	if err == nil || !strings.HasPrefix(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a line without its equals sign gives %v", err)
	}
}

func TestListsInVariables(t *testing.T) {
	for _, c := range []struct {
		split func(string) ([]string, error)
		text  string
		want  []string
	}{
		{SplitList, "key, json:a b\r\nvalue,", []string{"key", "json:a b", "value"}},
		{SplitList, "key,content-except:a,b,header:c", []string{"key", "content-except:a,b", "header:c"}},
		{SplitList, "key, CEL:value.split(', ')[2],header:a\r\nvalue", []string{"key", "CEL:value.split(', ')[2],header:a", "value"}},
		{SplitList, ` ["json:a,b", "key"]`, []string{"json:a,b", "key"}},
		{SplitProperties, "debug=a,b, x.y=c=1,d=2 x.z=3\nacks=1", []string{"debug=a,b", "x.y=c=1,d=2", "x.z=3", "acks=1"}},
	} {
		if got, err := c.split(c.text); !slices.Equal(got, c.want) || err != nil {
			t.Errorf("%q gives %q, %v; want %q", c.text, got, err, c.want)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add([]byte(sampleYAML))
	f.Add([]byte(samplePipelines))
	f.Add([]byte(sampleProperties))
	f.Add([]byte(`["a.b=c", "d"]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := decode(data)
		if err != nil {
			return
		}
		if !utf8.ValidString(text) || strings.Contains(text, "\r") {
			t.Errorf("the text is not clean: %q", text)
		}
		file, _ := ParseYAML(text)
		entries := file.Entries
		for _, p := range file.Pipelines {
			if entries = append(entries, p.Entries...); p.Line < 1 || p.Label == "" {
				t.Errorf("impossible pipeline %v", p)
			}
		}
		for _, entry := range entries {
			if entry.Line < 1 || entry.Shape == Scalar && len(entry.Values) > 1 || strings.EqualFold(entry.Key, PipelinesKey) {
				t.Errorf("impossible entry %v", entry)
			}
		}
		properties, _ := ParseProperties(text)
		for _, p := range properties {
			if again, ok := ParseProperty(p.Name + "=" + p.Value); !ok || again.Name != p.Name || again.Value != strings.TrimSpace(p.Value) {
				t.Errorf("%v is read back as %v", p, again)
			}
		}
		for _, split := range []func(string) ([]string, error){SplitList, SplitProperties} {
			if items, _ := split(text); slices.Contains(items, "") && !strings.Contains(text, "[") {
				t.Errorf("%q has an empty item", text)
			}
		}
	})
}
