package bucket

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

var suite = map[string]func(rig){
	"round trip":                      roundTrip,
	"only new files are sent":         onlyNewFilesAreSent,
	"twenty are taken and two kept":   twentyTakenTwoKept,
	"a crash at any step":             crashAtAnyStep,
	"damage is found":                 damageIsFound,
	"a zombie spoils nothing":         zombieSpoilsNothing,
	"a backup under way is spared":    underWayIsSpared,
	"a series that is going is left":  retiringSeriesIsLeft,
	"a dead writer's files go":        deadWritersFilesGo,
	"what is foreign is left alone":   foreignIsLeftAlone,
	"a new life replaces the old one": newLifeReplacesTheOld,
	"the check leaves nothing":        checkLeavesNothing,
}

func runSuite(t *testing.T, address func(t *testing.T) string) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			target, err := Open(address(t))
			expect.NoError(t, err)
			test(rig{t, target})
		})
	}
}

func TestDirectory(t *testing.T) {
	t.Parallel()
	runSuite(t, func(t *testing.T) string { return "file://" + t.TempDir() })
}

func TestS3(t *testing.T) {
	t.Parallel()
	server := testservers.StartS3(t)
	runSuite(t, func(t *testing.T) string { return server.URL(t.Name()) })
	for name, address := range map[string]string{
		"a wrong secret":   strings.Replace(server.URL("p"), testservers.S3Secret, "wrong", 1),
		"a missing bucket": strings.Replace(server.URL("p"), "@"+testservers.S3Bucket, "@missing", 1),
	} {
		target, err := Open(address)
		expect.NoError(t, err)
		if backups, err := target.List(t.Context(), pipeline, 0); err == nil {
			t.Errorf("%s lists as %v", name, backups)
		}
	}
}

func roundTrip(r rig) {
	r.expect()
	content := files{"CURRENT": "MANIFEST-1\n", "1.log": "", "7.sst": strings.Repeat("page", 5<<20)}
	checkpoint := r.checkpoint("a", 5, content)
	if receipt := r.write(checkpoint, 1); !receipt.Kept || receipt.SentBytes != receipt.Bytes || receipt.Mark.String() != checkpoint.Mark.String() {
		r.Errorf("the receipt is %+v", receipt)
	}
	r.expectContent(r.expect(5)[0], content)
	other := r.checkpoint("b", 9, files{"1.sst": "other"})
	other.Partition = 10
	r.write(other, 1)
	r.expect(5)
	if numbers, err := r.Partitions(r.Context(), pipeline); err != nil || !slices.Equal(numbers, []int32{0, 10}) {
		r.Errorf("the partitions are %v (%v)", numbers, err)
	}
}

func onlyNewFilesAreSent(r rig) {
	first, second := files{"1.sst": "shared", "2.sst": "old"}, files{"1.sst": "shared", "2.sst": "new"}
	r.write(r.checkpoint("a", 1, first), 2)
	restarted := r.watch(func(_, key string) error {
		if strings.HasSuffix(key, "-1.sst") {
			return errors.New("the shared file was touched")
		}
		return nil
	})
	if sent := restarted.write(r.checkpoint("a", 2, second), 2).SentBytes; sent != 3 {
		r.Errorf("%d bytes were sent", sent)
	}
	backups := r.expect(2, 1)
	r.expectContent(backups[0], second)
	r.expectContent(backups[1], first)
}

func contentAt(position int64) files {
	return files{"1.sst": "shared", fmt.Sprint(position+1, ".sst"): fmt.Sprint("run ", position)}
}

func (r rig) writeAt(writer string, position int64, keep int) Receipt {
	r.Helper()
	return r.write(r.checkpoint(writer, position, contentAt(position)), keep)
}

func twentyTakenTwoKept(r rig) {
	for position := int64(1); position <= 20; position++ {
		r.writeAt(fmt.Sprint("owner ", position/7), position, 2)
	}
	for _, b := range r.expect(20, 19) {
		r.expectContent(b, contentAt(b.Mark.Input))
	}
	r.expectObjects(2 + 3)
}

// crashAtAnyStep lets a backup make ever more changes before all others fail.
func crashAtAnyStep(r rig) {
	r.writeAt("earlier", 1, 1)
	for position, crashed := int64(2), true; crashed; position += 2 {
		var changes atomic.Int64
		_, err := r.watch(func(_, _ string) error {
			if changes.Add(1) >= position/2 {
				return errors.New("killed")
			}
			return nil
		}).Write(r.Context(), r.checkpoint(fmt.Sprint(position), position, contentAt(position)), 1)
		crashed = err != nil
		backups, err := r.List(r.Context(), pipeline, 0)
		expect.NoError(r.T, err)
		if len(backups) == 0 {
			r.Fatalf("no backup is left after %d changes", position/2-1)
		}
		for _, b := range backups {
			r.expectContent(b, contentAt(b.Mark.Input))
		}
		r.writeAt(fmt.Sprint(position), position+1, 1)
		r.expect(position + 1)
		r.expectObjects(1 + 2)
	}
}

func damageIsFound(r rig) {
	for position := int64(1); position <= 5; position++ {
		r.writeAt("a", position, 5)
	}
	listed := r.expect(5, 4, 3, 2, 1)
	r.overwrite(listed[0].Name, strings.Replace(r.read(listed[0].Name), `input\":5`, `input\":6`, 1))
	r.overwrite(r.keys("-5.sst")[0], "cut")
	expect.NoError(r.T, r.backend.remove(r.Context(), r.keys("-4.sst")[0]))
	r.overwrite(r.keys("-3.sst")[0], "run X")
	for _, b := range slices.Concat(r.expect(2, 1), listed[1:4]) {
		if b.position().Input == 1 {
			r.expectContent(b, contentAt(1))
		} else if err := r.Restore(r.Context(), b, r.TempDir(), nil); !errors.Is(err, ErrDamaged) {
			r.Errorf("restoring the backup at %v gives %v", b.position(), err)
		}
	}
	// Backups that are seen to be damaged do not count as kept.
	r.writeAt("a", 6, 3)
	r.expect(6, 2, 1)
}

func zombieSpoilsNothing(r rig) {
	r.write(r.checkpoint("zombie", 1, files{"1.sst": "early"}), 1)
	r.write(r.checkpoint("owner", 9, files{"1.sst": "owner"}), 1)
	if receipt := r.write(r.checkpoint("zombie", 2, files{"1.sst": "stale"}), 1); receipt.Kept {
		r.Error("the zombie's backup was kept")
	}
	r.expectContent(r.expect(9)[0], files{"1.sst": "owner"})
	r.expectObjects(2)
}

// once runs do before the first change that matches.
func once(verb, part string, do func()) func(verb, key string) error {
	var done atomic.Bool
	return func(v, key string) error {
		if v == verb && strings.Contains(path.Base(key), part) && !done.Swap(true) {
			do()
		}
		return nil
	}
}

func underWayIsSpared(r rig) {
	r.writeAt("slow", 1, 1)
	r.watch(once("put", "manifest", func() { r.writeAt("quick", 2, 1) })).writeAt("slow", 3, 1)
	r.expectContent(r.expect(3)[0], contentAt(3))

	// The writer comes back just as its series is found to be of no use.
	r.watch(once("put", retiredMarker, func() { r.writeAt("slow", 5, 1) })).writeAt("quick", 4, 1)
	r.expectContent(r.expect(5)[0], contentAt(5))
}

func retiringSeriesIsLeft(r rig) {
	r.writeAt("slow", 1, 1)
	r.watch(once("remove", ".sst", func() { r.writeAt("slow", 3, 2) })).writeAt("quick", 2, 1)
	r.expectContent(r.expect(3, 2)[0], contentAt(3))
}

func deadWritersFilesGo(r rig) {
	_, err := r.watch(func(_, key string) error {
		if strings.Contains(key, "manifest") {
			return errors.New("killed")
		}
		return nil
	}).Write(r.Context(), r.checkpoint("dead", 1, contentAt(1)), 1)
	if err == nil {
		r.Fatal("a backup without a manifest succeeded")
	}
	r.expect()
	later := r.later()
	r.writeAt("next", 2, 1)
	r.expectObjects(3 + 3)
	later.writeAt("next", 3, 1)
	r.expectObjects(3)
}

func foreignIsLeftAlone(r rig) {
	namesake := r.checkpoint("namesake", 1, contentAt(1))
	namesake.Mark.InputID, namesake.Mark.OutputID = "far", "away"
	r.write(namesake, 1)
	newer := r.writeAt("newer", 2, 1).Name
	r.overwrite(newer, `{"version":2}`)
	other := r.checkpoint("other", 50, files{})
	other.Pipeline = "invoices"
	r.overwrite(path.Join(path.Dir(newer), "manifest-copied.json"), r.read(r.write(other, 1).Name))
	r.overwrite(pipeline+"/0/notes/readme.txt", "a person's file")
	before := r.keys("")
	r.later().writeAt("a", 3, 1)
	r.expect(3, 1)
	r.expectObjects(len(before) + 3)
}

func newLifeReplacesTheOld(r rig) {
	r.writeAt("old", 100, 2)
	for position := int64(1); position <= 2; position++ {
		checkpoint := r.checkpoint("new", position, contentAt(position))
		checkpoint.Mark.Generation, checkpoint.Mark.CommittedMs = 2, 200+position
		r.write(checkpoint, 2)
	}
	r.expect(2, 1)
	r.writeAt("old", 101, 1)
	r.expect(101, 2, 1)
}

func checkLeavesNothing(r rig) {
	var written string
	expect.NoError(r.T, r.watch(func(_, key string) error {
		written = key
		return nil
	}).Check(r.Context()))
	if objects, err := r.backend.list(r.Context(), path.Dir(written)); written == "" || len(objects) > 0 || err != nil {
		r.Errorf("the check wrote %q and left %v (%v)", written, objects, err)
	}
	err := r.watch(func(_, _ string) error { return errors.New("denied") }).Check(r.Context())
	if err == nil || !strings.Contains(err.Error(), "writing: denied") {
		r.Errorf("a target that refuses writes gives %v", err)
	}
}
