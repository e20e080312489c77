package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/config/idfile"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/store"
)

const idsFromFlag, idsFormatFlag = "ids-from", "ids-format"

// idFileFlags have no variable and no place in a file, since they describe one command and not a pipeline.
func idFileFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: idsFromFlag, Usage: "read the ids from this `FILE`: one on each line, or CSV for a composite id; - is standard input"},
		&cli.StringFlag{Name: idsFormatFlag, Usage: "the `FORMAT` of that file: lines (each exactly as it stands), csv or tsv (default: detected)"},
	}
}

// presetFields name the two words that each preset takes.
var presetFields = map[string][]string{"cloudevents": {"source", "id"}, "debezium": {"key", "value"}}

// idFields returns a field for each word of an id.
func idFields(c *cli.Context) []string {
	return slices.Concat(presetFields[presetOf(c)], field.Split(c.StringSlice("id")))
}

func presetOf(c *cli.Context) string { return strings.ToLower((&values{Context: c}).text("preset")) }

// idSource is the file of --ids-from. Several pipelines, whose rules may differ, read a copy of it.
type idSource struct {
	scope *scope
	copy  *os.File
}

func (s *idSource) open() (name string, _ io.ReadCloser, err error) {
	name = s.scope.String(idsFromFlag)
	from := io.NopCloser(s.scope.App.Reader)
	if name == "-" {
		name = "standard input"
	} else if s.copy == nil {
		if from, err = os.Open(name); err != nil {
			return name, nil, usagef("%s: %w", dashed(idsFromFlag), err)
		}
	}
	if len(s.scope.pipelines) == 1 {
		return name, from, nil
	}
	defer from.Close()
	if s.copy == nil {
		if err := s.keep(from); err != nil {
			return name, nil, fmt.Errorf("%s cannot be copied to a temporary file, for each pipeline to read: %w", name, err)
		}
	}
	return name, io.NopCloser(io.NewSectionReader(s.copy, 0, math.MaxInt64)), nil
}

func (s *idSource) keep(from io.Reader) error {
	dir, remove, err := s.scope.pipelines[0].complete.NewWorkspace()
	if err != nil {
		return err
	}
	s.copy, err = os.CreateTemp(dir, "ids")
	if remove(); err == nil { // Even a kill then leaves nothing behind.
		_, err = io.Copy(s.copy, interruptible(s.scope.Context, from))
	}
	return err
}

func (s *idSource) close() {
	if s.copy != nil {
		_ = s.copy.Close() // Nothing in it is wanted any more.
	}
}

// read calls visit with each id, and its digest. A file with no id is an error.
func (s *idSource) read(d description, visit func(id []string, digest store.Digest) error) (idfile.Summary, error) {
	c := d.flags
	v := &values{Context: c}
	format := parsed(v, idsFormatFlag, oneOf(map[string]idfile.Format{"lines": idfile.Lines, "csv": idfile.CSV, "tsv": idfile.TSV}, "lines, csv or tsv"))
	if v.err != nil {
		return idfile.Summary{}, v.err
	}
	name, from, err := s.open()
	if err != nil {
		return idfile.Summary{}, err
	}
	defer from.Close()
	var failed error
	summary, err := idfile.Read(interruptible(c, from), idFields(c), format, func(id []string) error {
		digest, err := d.complete.Digest(id)
		if err != nil {
			return fmt.Errorf("%.80s cannot be an id: %w", quoteID(id), err)
		}
		failed = visit(id, digest)
		return failed
	})
	switch {
	case failed != nil || c.Err() != nil:
		return summary, cmp.Or(failed, c.Err())
	case err != nil:
		return summary, usagef("%s: %w", name, err)
	case summary.IDs == 0:
		return summary, usagef("%s holds no ids", name)
	}
	return summary, nil
}

// forRule is for an error in the ids, which may suit the rules of the other pipelines.
func (s *scope) forRule(d description, err error) error {
	if err == nil || len(s.pipelines) == 1 {
		return err
	}
	return fmt.Errorf("pipeline %s: %w; to work on one pipeline, give its --name", d.complete.Name, err)
}

// interruptible returns a reader that fails once the command is told to stop, even if from is a pipe that stays silent.
func interruptible(c *cli.Context, from io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(c.Context, func() { writer.CloseWithError(c.Err()) })
	go func() {
		_, err := io.Copy(writer, from)
		writer.CloseWithError(err)
	}()
	return reader
}

func quoteID(id []string) string {
	var quoted []string
	for _, part := range id {
		quoted = append(quoted, strconv.Quote(part))
	}
	return strings.Join(quoted, " ")
}

// withFlagsAnywhere lets flags follow ids, where the library would not read them.
func withFlagsAnywhere(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		arguments := c.Lineage()[1].Args().Tail()
		flags, words := splitWords(c.Command.Flags, arguments)
		if ordered := slices.Concat(flags, []string{"--"}, words); len(words) != c.NArg() && !slices.Equal(ordered, arguments) {
			if len(flags) > 0 && takesValue(c.Command.Flags, flags[len(flags)-1]) {
				return usagef("%s needs a value", flags[len(flags)-1])
			}
			return c.App.RunContext(c.Context, append([]string{c.App.Name, c.Command.Name}, ordered...))
		}
		files := slices.DeleteFunc(flags, func(flag string) bool {
			name, _, _ := strings.Cut(flag, "=")
			return name != "-"+idsFromFlag && name != dashed(idsFromFlag)
		})
		if len(files) > 1 {
			return usagef("%s takes one file; join the files, or run the command for each", dashed(idsFromFlag))
		}
		return action(c)
	}
}
