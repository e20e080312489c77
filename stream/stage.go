package stream

import "example.com/kafka-dedup/internal/stage/sealed"

// Stage is what a pipeline does with its records. dedup.New, assemble.New, reorder.New
// and debounce.New each return one, and whatever runs it reports any error in its
// options. It has no fields or methods, and may be used more than once.
type Stage sealed.Box
