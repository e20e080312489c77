package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

const root = "../../"

func allFlags() (names []string) {
	for _, command := range everyCommand(newApp().Commands) {
		for _, flag := range command.Flags {
			names = append(names, dashed(flag.Names()[0]))
		}
	}
	return names
}

// eachString visits the string literals below a node.
func eachString(node ast.Node, visit func(at token.Pos, text string)) {
	ast.Inspect(node, func(node ast.Node) bool {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value)
			visit(literal.Pos(), text)
		}
		return true
	})
}

// eachLibraryString visits the string literals of the libraries, apart from their tests.
func eachLibraryString(t *testing.T, visit func(at token.Position, text string)) {
	t.Helper()
	// These have only the command as their reader, or are not libraries.
	exempt := []string{"cmd", "bench", "tools", "examples", "integration", "internal/testkit", "internal/simulation", "internal/check/ids.go"}
	files := token.NewFileSet()
	expect.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		isExempt := slices.ContainsFunc(exempt, func(name string) bool { return strings.HasPrefix(path+"/", root+name+"/") })
		if err != nil || isExempt || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			return err
		}
		eachString(file, func(at token.Pos, text string) { visit(files.Position(at), text) })
		return nil
	}))
}

func TestNoLibraryNamesAFlag(t *testing.T) {
	flags, word := allFlags(), regexp.MustCompile(`(^|[^\w-])(--[a-z-]+|-X\b)`)
	eachLibraryString(t, func(at token.Position, text string) {
		for _, match := range word.FindAllStringSubmatch(text, -1) {
			// Kafka's own tools have flags of the same names.
			if slices.Contains(flags, match[2]) && !strings.Contains(text, ".sh ") && text != "--topic" {
				t.Errorf("%v names %s; use package setting, and leave the flag to advice.go", at, match[2])
			}
		}
	})
}

func TestEveryAdvisedPhraseIsInALibrary(t *testing.T) {
	pairs := slices.Clone(anyCauseFlags)
	for _, ofCause := range wayOutFlags {
		pairs = append(pairs, ofCause...)
	}
	var texts []string
	eachLibraryString(t, func(_ token.Position, text string) { texts = append(texts, text) })
	for pair := range slices.Chunk(pairs, 2) {
		if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, pair[0]) }) {
			t.Errorf("no library says %q, so no advice says %q; follow the new wording in advice.go", pair[0], pair[1])
		}
	}
}

func TestEverySettingIsAFlag(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), root+"internal/config/setting/setting.go", nil, 0)
	expect.NoError(t, err)
	flags, found := allFlags(), 0
	for _, declaration := range file.Decls {
		if constants, ok := declaration.(*ast.GenDecl); ok && constants.Tok == token.CONST {
			eachString(constants, func(_ token.Pos, name string) {
				if found++; !slices.Contains(flags, dashed(name)) {
					t.Errorf("no command has the flag %s", dashed(name))
				}
			})
		}
	}
	if found == 0 {
		t.Error("no setting was found")
	}
}

func TestErrorsGetTheirFlags(t *testing.T) {
	badRecord := &offsets.Stop{Cause: offsets.BadRecord, WayOut: stage.BadRecordWayOut}
	renamed := &offsets.Stop{Cause: offsets.OtherPipeline, WayOut: "start again with the name old"}
	for want, err := range map[string]error{
		"partition 1: full (see --state-dir)":            fmt.Errorf("partition 1: %w", setting.StateDir.Errorf("full")),
		"--id key --part header:part":                    setting.About(errors.New("say where"), setting.ID, setting.Part, setting.Total),
		"with --on-bad-record pass or dead-letter, or r": badRecord,
		"with --name old":                                errors.Join(badRecord, renamed),
	} {
		var log strings.Builder
		jsonLog(&log, slog.LevelInfo).Info("failed", "error", err, setting.Attr(setting.Kafka, setting.Memory))
		if !strings.Contains(errorText(err), want) || !strings.Contains(log.String(), want) || !strings.Contains(log.String(), `"see":"-X, --memory"`) {
			t.Errorf("want %q in %q and %q", want, errorText(err), &log)
		}
	}
}

func TestATaskIsAdvisedInACopy(t *testing.T) {
	stop, err := &offsets.Stop{Cause: offsets.BadRecord, WayOut: stage.BadRecordWayOut}, setting.SchemaRegistry.Errorf("no schema")
	status := task.Status{Stop: stop, Err: err, Stall: &stall.Stall{Detail: err.Error()}}
	adviseOnTask("", &status)
	if !strings.Contains(status.Stop.WayOut, "--on-bad-record") || stop.WayOut != stage.BadRecordWayOut || status.Stall.Detail != "no schema (see --schema-registry)" {
		t.Errorf("got %v and %v from %v", status.Stop, status.Stall, stop)
	}
	expect.Equal(t, "advice given twice", adviseOnStop(stop.Cause, status.Stop.WayOut), status.Stop.WayOut)

	status.Stop = &offsets.Stop{WayOut: "run " + mark.ResetWayOut + " or `dedup resolve`"}
	adviseOnTask("orders", &status)
	expect.Equal(t, "commands that work on the one input", strings.Count(aimAt("orders", status.Stop.WayOut), " --topic orders`"), 2)
}
