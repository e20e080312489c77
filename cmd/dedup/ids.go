package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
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

// readIDFile calls visit with each id of --ids-from, and its digest. A file with no id is an error.
func readIDFile(c *cli.Context, d description, visit func(id []string, digest store.Digest) error) (idfile.Summary, error) {
	if d.complete.Digest == nil {
		return idfile.Summary{}, usagef("this kind of pipeline remembers no ids")
	}
	v := &values{Context: c}
	format := parsed(v, idsFormatFlag, oneOf(map[string]idfile.Format{"lines": idfile.Lines, "csv": idfile.CSV, "tsv": idfile.TSV}, "lines, csv or tsv"))
	if v.err != nil {
		return idfile.Summary{}, v.err
	}
	name, from := "standard input", c.App.Reader
	if path := c.String(idsFromFlag); path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return idfile.Summary{}, usagef("%s: %w", dashed(idsFromFlag), err)
		}
		defer file.Close()
		name, from = path, file
	}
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
