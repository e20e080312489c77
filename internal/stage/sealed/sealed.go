// Package sealed lets a public type carry a value that only this module can
// take out. The type is declared as a Box, and converted to one to be opened.
package sealed

// Box has no type parameter, since the packages of its contents import those
// that declare a type as one.
type Box struct{ content any }

// Put returns a box that holds content.
func Put[Content any](content *Content) Box { return Box{content} }

// Take returns what Put was given, or nil for the zero Box.
func Take[Content any](box Box) *Content {
	content, _ := box.content.(*Content)
	return content
}
