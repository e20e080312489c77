// Package api pins what the public packages export, in testdata/api.txt.
//
// Each line there is a promise. `go test ./internal/testkit/api -update` adds the lines
// of new names, and never takes one away.
package api
