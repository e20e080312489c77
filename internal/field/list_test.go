package field

import (
	"slices"
	"strings"
	"testing"
)

func TestACommaSeparatesOnlyFields(t *testing.T) {
	for text, want := range map[string][]string{
		"json:a,json:b":                       {"json:a", "json:b"},
		"JSON:a , Header:b,key,":              {"JSON:a ", " Header:b", "key"},
		"key,key-avro:a.b,value":              {"key", "key-avro:a.b", "value"},
		"content-except:a,b,key":              {"content-except:a,b,key"},
		"content-except:a,dc:title":           {"content-except:a,dc:title"},
		"key,content-except:a,b,json:c":       {"key", "content-except:a,b", "json:c"},
		`json:["a,json:b"]`:                   {`json:["a,json:b"]`},
		`json:["a\",key,"].b,json:c`:          {`json:["a\",key,"].b`, "json:c"},
		"cel:f(key,value),key,CEL:[a,json:b]": {"cel:f(key,value)", "key", "CEL:[a,json:b]"},
		`cel:'",key,',cel:"\",key",value`:     {`cel:'",key,'`, `cel:"\",key"`, "value"},
		`cel:r'\',cel:'''',key,''',key`:       {`cel:r'\'`, `cel:'''',key,'''`, "key"},
		"content-except:a,cel:key // ,key":    {"content-except:a", "cel:key // ,key"},
		"header:a,b":                          {"header:a,b"},
		"json:a,keyword":                      {"json:a,keyword"},
		"":                                    {""},
	} {
		if got := Split([]string{text}); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestAFieldThatLooksLikeSeveral(t *testing.T) {
	for text, want := range map[string]bool{
		"json:a,b": true, "header:a,b": true, "json:a json:b": true, "json:a;header:b": true, "json:a+json:b": true,
		"json:a cel:key": true, "cel:has(value.a) ? value.split(',')[0] : json(key)": false,
		" json:a": false, "json:first name": false, "content-except:a, b": false, `json:["a,b"]`: false, `json:["a json:b"]`: false,
	} {
		if LooksLikeSeveral(text) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func FuzzSplitDropsOnlySeparators(f *testing.F) {
	f.Add(`key,json:["a,\"b"],content-except:a,b, `)
	f.Add(`cel:f(r"\", '''a''') // x,key`)
	f.Fuzz(func(t *testing.T, text string) {
		joined := strings.Join(Split([]string{text}), ",")
		if rest, ok := strings.CutPrefix(text, joined); !ok || strings.TrimSpace(strings.TrimPrefix(rest, ",")) != "" {
			t.Errorf("%q becomes %q", text, joined)
		}
	})
}
