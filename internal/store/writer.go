package store

// runWriter writes a run from entries in digest order, in constant memory.
type runWriter struct {
	run    *run
	loader Loader
	number uint64
	page   page
	chunk  []block
}

// writeRun fills r, whose spans are set, with what produce passes to add: about
// limit entries, or fewer.
func writeRun(db DB, r *run, limit uint64, produce func(add func(*Entry) error) error) error {
	r.Pages = limit/idsPerPage + 1
	w := &runWriter{run: r, loader: db.Load(), chunk: make([]block, min(r.Pages, pagesPerChunk)*blocksPerPage)}
	defer w.loader.Close()
	w.page.start(r, 0)
	if err := produce(w.add); err != nil {
		return err
	}
	if err := w.turnTo(r.Pages); err != nil {
		return err
	}
	return w.loader.Finish()
}

func (w *runWriter) add(entry *Entry) error {
	at := entry.bucket(w.run.blocks())
	if number := at / blocksPerPage; number != w.number {
		if err := w.turnTo(number); err != nil {
			return err
		}
	}
	w.page.add(entry)
	w.chunk[at%(pagesPerChunk*blocksPerPage)].add(entry.pattern())
	w.run.Count++
	return nil
}

// turnTo writes the pages before number, each chunk of the filter after the
// last page that it covers.
func (w *runWriter) turnTo(number uint64) error {
	for w.number < number {
		if err := w.loader.Add(w.run.key(w.number, pageKind), w.page.finish()); err != nil {
			return err
		}
		if pages := w.number%pagesPerChunk + 1; pages == pagesPerChunk || w.number == w.run.Pages-1 {
			w.page.data = appendBlocks(w.page.data[:0], w.chunk[:pages*blocksPerPage])
			if err := w.loader.Add(w.run.key(w.number, filterKind), w.page.data); err != nil {
				return err
			}
			clear(w.chunk)
		}
		if w.number++; w.number < w.run.Pages {
			w.page.start(w.run, w.number)
		}
	}
	return nil
}
