package main

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"slices"

	"example.com/kafka-dedup/internal/store"
)

func backup(ctx context.Context, b *bench) ([]*table, error) {
	without, err := b.baseline(ctx)
	if err != nil {
		return nil, err
	}
	with, err := b.trial(ctx, backingUp(), b.standard(), requireBackup, loseDisk)
	if err != nil {
		return nil, err
	}
	return []*table{
		rateTable("backup", titled("Throughput with backups", b.standard()), []*result{with, without}, without),
		restartTable("backup-recovery", titled("Lost disk", b.standard()), "with no backup",
			restartRow{with.Contender, with.LostDisk, without.LostDisk},
			restartRow{"dedup, no backup", without.LostDisk, without.LostDisk}),
	}, nil
}

// backingUp is dedup with a backup every 5 s.
func backingUp(flags ...string) contender {
	return contender{name: "dedup, backup every 5 s", deduplicates: true, command: func(p *pipeline) []string {
		target := url.URL{Scheme: "file", Path: p.backupDir()}
		return slices.Concat(dedup(flags...).command(p), []string{"--backup-to", target.String(), "--backup-every", "5s"})
	}}
}

func (p *pipeline) backupDir() string { return filepath.Join(p.dir, "backups") }

func requireBackup(_ context.Context, p *pipeline) error {
	size := store.DirBytes(p.backupDir())
	if size == 0 {
		return errors.New("no backup was taken before the input ran out; raise -records")
	}
	p.result.Extra["backup_bytes"] = float64(size)
	return nil
}
