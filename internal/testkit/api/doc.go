// Package api holds the tests of the code's shape: which way imports point, and
// what the public packages export.
//
// Each line of testdata/api.txt is a promise. `go test ./internal/testkit/api -update`
// adds the lines of new names, and never takes one away.
package api
