package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
)

// change edits labelled statements, so that they differ while its mutant is on.
// Prefer those that take no code: no renaming can break them.
type change func(editor) error

// skip leaves a statement out.
func skip(label string) change { return instead(label, "") }

// never makes false the condition of an if or a case, or the one boolean that a
// statement assigns or returns. always makes it true.
func never(label string) change  { return force(label, token.NEQ, token.LAND) }
func always(label string) change { return force(label, token.EQL, token.LOR) }

func force(label string, comparison, join token.Token) change {
	return at(label, func(e editor, s *site) error {
		condition := s.condition()
		if condition == nil {
			return errors.New("it has no single condition")
		}
		*condition = &ast.BinaryExpr{X: e.compare(comparison), Op: join, Y: &ast.ParenExpr{X: *condition}}
		return nil
	})
}

// moveToStart makes a statement the first of its function.
func moveToStart(label string) change {
	return at(label, func(e editor, s *site) error {
		if s.function == nil {
			return errors.New("it is in no function")
		}
		return e.move(s, &s.function.Body.List, s.function.Body.List[0])
	})
}

// moveBefore puts a statement before another. A `return f()` then returns early only with an error.
func moveBefore(label, other string) change {
	return at(label, func(e editor, s *site) error {
		return at(other, func(e editor, to *site) error { return e.move(s, to.list, to.wrapper) })(e)
	})
}

// before runs code before a statement, and after runs it afterwards.
func before(label, code string) change { return beside(label, code, 0) }
func after(label, code string) change  { return beside(label, code, 1) }

func beside(label, code string, distance int) change {
	return at(label, func(e editor, s *site) error {
		body, err := e.parse(code)
		if err != nil {
			return err
		}
		return insert(s.list, s.wrapper, distance, e.when(body...))
	})
}

// instead runs code in the place of a statement.
func instead(label, code string) change {
	return at(label, func(e editor, s *site) error {
		body, err := e.parse(code)
		if err != nil {
			return err
		}
		return e.replace(s, body...)
	})
}

// declare adds variables to the package of a statement, for the code of other changes.
func declare(label, code string) change {
	return at(label, func(e editor, s *site) error {
		file, err := e.parseFile(code)
		if err == nil {
			s.file.Decls = append(s.file.Decls, file.Decls...)
		}
		return err
	})
}

// together makes several changes at once.
func together(changes ...change) change {
	return func(e editor) (err error) {
		for _, change := range changes {
			err = errors.Join(err, change(e))
		}
		return err
	}
}

func at(label string, edit func(editor, *site) error) change {
	return func(e editor) error {
		s := e.sites[label]
		if s == nil {
			return fmt.Errorf("no statement has the label %s%s", labelPrefix, label)
		}
		s.used = true
		if err := edit(e, s); err != nil {
			return fmt.Errorf("the statement with the label %s: %w", label, err)
		}
		return nil
	}
}

// editor changes the source on behalf of one mutant.
type editor struct {
	*source
	mutant string
}

// compare returns the comparison of this mutant's name with that of the one that is on.
func (e editor) compare(operator token.Token) ast.Expr {
	return &ast.BinaryExpr{X: ast.NewIdent(switchName), Op: operator, Y: &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(e.mutant)}}
}

// when returns a statement that runs body while the mutant is on.
func (e editor) when(body ...ast.Stmt) *ast.IfStmt {
	return &ast.IfStmt{Cond: e.compare(token.EQL), Body: &ast.BlockStmt{List: body}}
}

func (e editor) parseFile(code string) (*ast.File, error) {
	return parser.ParseFile(e.positions, "mutant-"+e.mutant, "package p; "+code, parser.SkipObjectResolution)
}

func (e editor) parse(code string) ([]ast.Stmt, error) {
	file, err := e.parseFile("func _() {" + code + "\n}")
	if err != nil {
		return nil, err
	}
	return file.Decls[0].(*ast.FuncDecl).Body.List, nil
}

func (e editor) replace(s *site, body ...ast.Stmt) error {
	if assignment, ok := s.statement.(*ast.AssignStmt); ok && assignment.Tok == token.DEFINE {
		return errors.New("it declares a variable, so it cannot be left out")
	}
	wrapper := e.when(body...)
	wrapper.Else = &ast.BlockStmt{List: []ast.Stmt{s.wrapper}}
	i, err := index(s.list, s.wrapper)
	if err == nil {
		(*s.list)[i], s.wrapper = wrapper, wrapper
	}
	return err
}

func (e editor) move(s *site, list *[]ast.Stmt, next ast.Stmt) error {
	if result, ok := s.statement.(*ast.ReturnStmt); ok && len(result.Results) == 1 {
		parts, _ := e.parse("if err := f(); err != nil { return err }; return nil") // It is valid.
		parts[0].(*ast.IfStmt).Init.(*ast.AssignStmt).Rhs = result.Results
		return errors.Join(insert(list, next, 0, e.when(parts[0])), e.replace(s, parts[1]))
	}
	return errors.Join(insert(list, next, 0, e.when(s.statement)), e.replace(s))
}

func insert(list *[]ast.Stmt, neighbour ast.Stmt, distance int, added ast.Stmt) error {
	i, err := index(list, neighbour)
	if err == nil {
		*list = slices.Insert(*list, i+distance, added)
	}
	return err
}

func index(list *[]ast.Stmt, statement ast.Stmt) (int, error) {
	if _, isCase := statement.(*ast.CaseClause); isCase || list == nil {
		return 0, errors.New("only its condition can be changed")
	}
	return slices.Index(*list, statement), nil
}

// condition returns the place of the expression that never and always change, or nil.
func (s *site) condition() *ast.Expr {
	var expressions []ast.Expr
	switch statement := s.statement.(type) {
	case *ast.IfStmt:
		return &statement.Cond
	case *ast.CaseClause:
		expressions = statement.List
	case *ast.AssignStmt:
		expressions = statement.Rhs
	case *ast.ReturnStmt:
		expressions = statement.Results
	}
	if len(expressions) != 1 {
		return nil
	}
	return &expressions[0]
}
