package mark

import (
	"reflect"
	"testing"

	"example.com/kafka-dedup/offsets"
)

// What release 1 stores. These must go on being read as they are here.
const (
	headerV1 = "1;billing;0a1b2c3d4e;12;3;456;1700000000000;duplicate-of=7"
	markV1   = `dedup/1 {"inputId":"in","outputId":"out","rule":"rule","partitions":2,"input":100,"output":10,` +
		`"origin":{"input":5,"output":1},"life":7,"learned":{"start":1,"end":5,"wall":9},"faithful":{"input":6,"output":2},` +
		`"forgiven":3,"marker":true,"clock":9000,"firstClock":0,"windows":[{"from":5,"length":10000,"floor":-2}],` +
		`"sides":[{"topic":"dead","id":"d","end":4}],"resolved":[{"cause":"input-deleted","at":8,"skipped":{"start":5,"end":6}}],` +
		`"blocked":"bad-record","owner":"host:1/abc/1","committed":11}`
)

func TestHeaderFormat(t *testing.T) {
	want := offsets.Provenance{Pipeline: "billing", Hash: "0a1b2c3d4e", Origin: 12, Partition: 3, Offset: 456, Clock: 1700000000000, Note: []byte("duplicate-of=7")}
	got := offsets.Provenance{Pipeline: "billing"}
	if err := ParseHeader(&got, []byte(headerV1)); err != nil || !reflect.DeepEqual(got, want) || string(AppendHeader(nil, &want)) != headerV1 {
		t.Errorf("read %+v, %v; wrote %s", got, err, AppendHeader(nil, &want))
	}
	if hash := (Identity{InputID: "in", Rule: "rule"}).Hash() + " " + RuleHash("key"); hash != "81f7d69e8c 2c70e12b7a0646f9" {
		t.Errorf("the stored hashes have changed to %s", hash)
	}
}

func TestMarkFormat(t *testing.T) {
	mark, err := Parse(markV1)
	if err != nil || mark.String() != markV1 {
		t.Errorf("got %v, %v", mark, err)
	}
}

func FuzzProvenance(f *testing.F) {
	f.Add([]byte(headerV1))
	f.Add([]byte("2;billing;;"))
	f.Fuzz(func(t *testing.T, text []byte) {
		first, second := offsets.Provenance{Pipeline: "billing"}, offsets.Provenance{Pipeline: "billing"}
		if ParseHeader(&first, text) != nil {
			return
		}
		if err := ParseHeader(&second, AppendHeader(nil, &first)); err != nil || string(AppendHeader(nil, &first)) != string(AppendHeader(nil, &second)) {
			t.Errorf("%q gives %+v, and then %+v, %v", text, first, second, err)
		}
	})
}

func FuzzMark(f *testing.F) {
	f.Add(markV1)
	f.Add("dedup/1 null")
	f.Add("dedup/3 " + string(pack([]byte(markV1[len("dedup/1 "):]))))
	sharing := New(Identity{}, offsets.Position{}, 1)
	sharing.Own = &Own{From: 5, Least: 70, Most: 900, Last: 1}
	f.Add(sharing.CommitNaming("name").Metadata)
	f.Fuzz(func(t *testing.T, text string) {
		mark, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(mark.String()); err != nil || again.Horizon() != mark.Horizon() || again.Position != mark.Position {
			t.Errorf("%q gives %s, and then %v, %v", text, mark, again, err)
		}
	})
}
