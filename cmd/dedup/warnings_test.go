package main

import (
	"strings"
	"testing"
)

func TestMistakesAreRemarkedOn(t *testing.T) {
	for want, i := range map[string]invocation{
		"--window 1M is read as minutes":                     {args: "--window 1M"},
		"DEDUP_WINDOW: 3M is read as minutes":                {variables: map[string]string{"DEDUP_WINDOW": "3M"}},
		"dedup.yaml: line 5: window: 1 M is read as minutes": {yaml: "window: 1 M"},
		"--start-from 1M is read as minutes":                 {args: "--start-from 1M"},
		"--backup-every 1M is read as minutes":               {args: "--backup-every 1M"},
		"flag=--output in_force=b ignored=a":                 {args: "--output a --output=b"},
		"flag=--input-pattern in_force=b ignored=a":          {args: "--input-pattern a --input-pattern b --output {topic}.u"},
		"pattern=shop-*":                                     {args: "--input-pattern shop-* --output {topic}.u"},
		"flag=--observe in_force=false ignored=true":         {args: "--observe --observe=false"},
		"flag=--schema-registry-token\n":                     {args: "--schema-registry http://127.0.0.1:1 --schema-registry-token " + secret + " --schema-registry-token 2" + secret},
		`flag="-X sasl.password"`:                            {args: "-X sasl.password=" + secret + " -X sasl.password=2" + secret},
		"id=json:a,b":                                        {args: "--id json:a,b"},
	} {
		t.Run(want, func(t *testing.T) {
			i.yaml = minimalYAML + i.yaml
			if r := i.mustRead(t); strings.Count(r.output, "level=WARN") != 1 || !strings.Contains(r.output, want) || strings.Contains(r.output, secret) {
				t.Error(r.output)
			}
		})
	}
}

func TestWhatIsPlainGetsNoRemark(t *testing.T) {
	r := invocation{
		yaml: minimalYAML + "window: 1M\nname: file", variables: map[string]string{"DEDUP_INPUT": "variable", "WHO": "me"},
		args: `--window 1H30M --input a --input a --name ${env:WHO} --observe --observe --memory 512M --id content-except:a,b --id json:["a,b"]`,
	}.mustRead(t)
	if r.output != "" || r.CommandLine.AmbiguousWindow != "" {
		t.Error(r.output, r.CommandLine.AmbiguousWindow)
	}
}

func TestAListOfFieldsIsTheSameInEveryLayer(t *testing.T) {
	const fields, noID = `json:["a,b"],content-except:c,["d,e:f"],header:g`, "brokers: 127.0.0.1:1\ninput: in\noutput: out\n"
	want := invocation{yaml: noID, args: `--id json:["a,b"] --id content-except:c,["d,e:f"] --id header:g`}.mustRead(t).Rule
	for name, i := range map[string]invocation{
		"flag":      {args: "--id " + fields},
		"variable":  {variables: map[string]string{"DEDUP_ID": fields}},
		"file":      {yaml: "id: " + fields},
		"file list": {yaml: "id:\n- " + fields},
	} {
		t.Run(name, func(t *testing.T) {
			i.yaml = noID + i.yaml
			if got := i.mustRead(t).Rule; got != want {
				t.Errorf("the rule is %s, want %s", got, want)
			}
		})
	}
}
