package check

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/store"
)

const (
	// minFreeBytes is too little for any pipeline.
	minFreeBytes = 256 << 20
	// headroom allows for a merge, and for ids that have expired but whose run has not.
	headroom = 1.5
)

// CheckStorage adds whether the backup target and the state directory can be
// used. After CheckIDs, it compares the free space with the sample's estimate.
func (r *Report) CheckStorage(ctx context.Context, i *Inspector) {
	r.checkStateDir(new(i.config.SecondStage()).FeedDir())
	if backup := i.config.Backup; backup.Target == nil {
		source := "output"
		if r.state.Used() != "" {
			source = "state topic"
		}
		r.add(OK, "backups", "", "there are none, so a lost disk is rebuilt from the %s", source)
	} else if err := backup.Probe(ctx); err != nil {
		r.add(Fault, "backups", "check the backup target; its user must be able to write, list, read and delete there", "%v", err).about(setting.BackupTo)
	} else {
		r.add(OK, "backups", "", "%s can be written, listed, read and pruned", backup.Target)
	}
}

// checkFiles adds a shortage of open files, unless that is nil. A process that
// is not pinned to its partitions may be given few enough.
func (r *Report) checkFiles(shortage error, pinned bool) {
	const subject = "open-files"
	if shortage == nil {
		r.add(OK, subject, "", "the limit allows for all the partitions")
		return
	}
	found, fix, _ := strings.Cut(shortage.Error(), "; ")
	if pinned {
		r.add(Fault, subject, fix, "%s, so it would refuse to start", found)
	} else {
		r.add(Warning, subject, fix, "%s, so it would refuse to run unless other instances take their share", found)
	}
}

func (r *Report) checkStateDir(dir string) {
	const subject = "state-dir"
	free, err := freeBytes(dir)
	if err != nil {
		r.add(Fault, subject, "choose another state directory", "%s cannot be written: %v", dir, err).about(setting.StateDir)
		return
	}
	need := int64(minFreeBytes)
	if r.storeBytes > 0 {
		need = max(need, int64(float64(r.storeBytes)*headroom)-store.DirBytes(dir))
	}
	if free < need {
		r.add(Warning, subject, "give it a larger disk, shorten the window, or share the partitions among more machines",
			"%s has %s free, and may need %s", dir, units.FormatSize(free), units.FormatSize(need)).about(setting.Window)
	}
	r.otherwise(subject, "%s can be written, and has %s free", dir, units.FormatSize(free))
}

// freeBytes returns the room in a directory that can be written, or made.
func freeBytes(dir string) (int64, error) {
	info, err := os.Stat(dir)
	switch parent := filepath.Dir(dir); {
	case errors.Is(err, fs.ErrNotExist) && parent != dir:
		return freeBytes(parent)
	case err != nil:
		return 0, err
	case !info.IsDir():
		return 0, syscall.ENOTDIR
	}
	const writeAndSearch = 0o3
	var disk syscall.Statfs_t
	err = errors.Join(syscall.Access(dir, writeAndSearch), syscall.Statfs(dir, &disk))
	return int64(disk.Bavail * uint64(disk.Bsize)), err
}
