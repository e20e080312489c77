package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	labelPrefix = "//rule:"
	// switchVariable names the mutant that is on. Each changed package reads it into switchName.
	switchVariable = "DEDUP_MUTANT"
	switchName     = "activeMutant"
)

// source is the syntax of the module's files that have labels.
type source struct {
	positions *token.FileSet
	files     map[string]*ast.File
	sites     map[string]*site
}

// site is a labelled statement.
type site struct {
	file      *ast.File
	function  *ast.FuncDecl
	statement ast.Stmt
	// list holds the statement, or else wrapper, which has taken its place. It is nil
	// for the `if` of an `else if`.
	list    *[]ast.Stmt
	wrapper ast.Stmt
	used    bool
}

// readSource finds the labels below root.
func readSource(root string) (*source, error) {
	s := &source{token.NewFileSet(), map[string]*ast.File{}, map[string]*site{}}
	return s, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && path != root && (entry.Name()[0] == '.' || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if entry.IsDir() || filepath.Ext(path) != ".go" {
			return nil
		}
		text, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(text, []byte(labelPrefix)) {
			return err
		}
		return s.addFile(path, text)
	})
}

func (s *source) addFile(path string, text []byte) error {
	file, err := parser.ParseFile(s.positions, path, text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			label, isLabel := strings.CutPrefix(comment.Text, labelPrefix)
			if !isLabel {
				continue
			}
			at := s.positions.Position(comment.Pos())
			if s.sites[label] != nil {
				return fmt.Errorf("%v: another statement has the label %s too", at, label)
			}
			if s.sites[label] = s.findSite(file, at.Line); s.sites[label] == nil {
				return fmt.Errorf("%v: no statement begins on the line of the label %s", at, label)
			}
			s.files[path] = file
		}
	}
	// The printer would put comments in the middle of added code. Build constraints stay.
	file.Comments = slices.DeleteFunc(file.Comments, func(group *ast.CommentGroup) bool { return group.Pos() > file.Package })
	return nil
}

// findSite returns the outermost statement that begins on a line, or nil.
func (s *source) findSite(file *ast.File, line int) (found *site) {
	ast.PreorderStack(file, nil, func(node ast.Node, parents []ast.Node) bool {
		statement, isStatement := node.(ast.Stmt)
		if _, isBlock := node.(*ast.BlockStmt); found != nil || !isStatement || isBlock || s.positions.Position(node.Pos()).Line != line {
			return found == nil
		}
		found = &site{file: file, statement: statement, wrapper: statement}
		found.function, _ = parents[1].(*ast.FuncDecl)
		switch parent := parents[len(parents)-1].(type) {
		case *ast.BlockStmt:
			found.list = &parent.List
		case *ast.CaseClause:
			found.list = &parent.Body
		case *ast.CommClause:
			found.list = &parent.Body
		}
		return false
	})
	return found
}

// mutate adds every mutant to the syntax. Each label must have one.
func (s *source) mutate(all []mutant) error {
	var failures []error
	for i, m := range all {
		if slices.ContainsFunc(all[:i], func(other mutant) bool { return other.name == m.name }) {
			failures = append(failures, fmt.Errorf("two mutants are called %s", m.name))
		} else if err := m.change(editor{s, m.name}); err != nil {
			failures = append(failures, fmt.Errorf("mutant %s: %w", m.name, err))
		}
	}
	for _, label := range slices.Sorted(maps.Keys(s.sites)) {
		if site := s.sites[label]; !site.used {
			failures = append(failures, fmt.Errorf("%v: the label %s has no mutant", s.positions.Position(site.statement.Pos()), label))
		}
	}
	return errors.Join(failures...)
}

// print returns the text of each changed file, and of one more in each of their packages.
func (s *source) print() (map[string][]byte, error) {
	texts := map[string][]byte{}
	for path, file := range s.files {
		var text bytes.Buffer
		if err := printer.Fprint(&text, s.positions, file); err != nil {
			return nil, err
		}
		if _, err := parser.ParseFile(token.NewFileSet(), path, text.Bytes(), parser.SkipObjectResolution); err != nil {
			return nil, err
		}
		texts[path] = text.Bytes()
		texts[filepath.Join(filepath.Dir(path), "active_mutant.go")] = fmt.Appendf(nil,
			"package %s\n\nimport \"os\"\n\nvar %s = os.Getenv(%q)\n", file.Name, switchName, switchVariable)
	}
	return texts, nil
}

// writeOverlay writes the mutated source to a directory. It returns the file that
// tells go to use that.
func writeOverlay(root, directory string) (string, error) {
	s, err := readSource(root)
	if err != nil {
		return "", err
	}
	if err := s.mutate(mutants); err != nil {
		return "", err
	}
	texts, err := s.print()
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for path, text := range texts {
		replace[path] = filepath.Join(directory, fmt.Sprint(len(replace), ".go"))
		if err := os.WriteFile(replace[path], text, 0o600); err != nil {
			return "", err
		}
	}
	overlay := filepath.Join(directory, "overlay.json")
	text, _ := json.Marshal(map[string]map[string]string{"Replace": replace}) // Strings cannot fail.
	return overlay, os.WriteFile(overlay, text, 0o600)
}
