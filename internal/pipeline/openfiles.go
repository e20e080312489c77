package pipeline

import (
	"fmt"
	"math"
	"sync"
	"syscall"
	"time"

	"example.com/kafka-dedup/internal/store/rocks"
)

// These count file descriptors, as /proc/PID/fd shows them.
const (
	// storeFiles is what a partition's database cannot work without while it is open. If files
	// are short, those that were used longest ago are closed, but leastStores are in use at once.
	storeFiles, leastStores = 7, 20
	// quietStores bounds the open ones of a pipeline with many inputs, for the sake of its memory.
	quietStores = 128
	// producerFiles is two sockets and two pipes, if it has a producer of its own. That
	// has another pipe for each broker of the cluster.
	producerFiles, filesPerBroker = 6, 2
	// tableFiles is room for the tables of a store of a few gigabytes, and leastTableFiles the
	// least that an open store gets.
	tableFiles, leastTableFiles = 64, 12
	// processFiles is for the shared clients, rebuilds, backups and the listener.
	processFiles = 256
)

const (
	// aloneFor is how long a member that cannot run all partitions waits for
	// others to take some, since instances never start at the same moment.
	aloneFor = 5 * time.Second
	// After refuseWithin it no longer exits, so that a consumer group that has
	// lost members does not lose the rest too.
	refuseWithin = time.Minute
	remindEvery  = time.Minute
)

// files compares the process's limit on open files with what partitions need.
type files struct {
	limit, brokers int64
	// stages is 2 for a repartitioned pipeline, where each stage has its own tasks.
	stages int64
	// shared says that the partitions share their producers.
	shared bool
	// many says that the pipeline has many inputs.
	many bool
	// began is when the process first had a partition, and alone since when it
	// has had them all.
	began, alone, told time.Time
}

// planFiles takes the limit as it is: Go has raised the soft one to the hard one.
func (s *Session) planFiles(partitions int) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	s.files = files{limit: int64(min(limit.Cur, math.MaxInt32)), brokers: max(s.Client.BrokerCount(), 1), stages: 1, shared: s.Config.SharesTransactions()}
	if s.Config.Whole != nil || s.Config.Repartition {
		s.files.stages = 2
	}
	s.files.many = s.Config.HasManyInputs()
	s.files.plan(max(partitions, 1))
	return nil
}

// planned has the partitions of each connection of the process, since they share one limit.
var planned = struct {
	sync.Mutex
	partitions map[*files]int
}{partitions: map[*files]int{}}

// plan limits the stores of the whole process, now that this stage may be given so many partitions.
func (f *files) plan(partitions int) {
	planned.Lock()
	defer planned.Unlock()
	if delete(planned.partitions, f); partitions == 0 {
		return
	}
	planned.partitions[f] = partitions
	left, wanted := f.limit-processFiles, int64(0)
	for other, count := range planned.partitions {
		if left -= other.forClients(count); other.many {
			count = min(count, quietStores)
		}
		wanted += int64(count)
	}
	stores, tables := divideFiles(left, wanted)
	// Commands and backups open some beside those of the tasks.
	rocks.LimitOpenStores(max(stores, leastStores))
	rocks.LimitOpenTables(tables)
}

// divideFiles returns how many of the stores may be open, and how many tables of each.
func divideFiles(files, wanted int64) (stores, tables int64) {
	stores = max(min(wanted, files/(storeFiles+leastTableFiles)), 1)
	return stores, max(files/stores-storeFiles, leastTableFiles)
}

func (f *files) perProducer() int64 { return producerFiles + filesPerBroker*f.brokers }

// forClients is for one stage's producers and consumers.
func (f *files) forClients(partitions int) int64 {
	const commonClients = 6
	if f.shared {
		// Recoveries have producers of their own meanwhile.
		partitions = min(partitions, acquiresAtOnce) + commonClients
	}
	return int64(partitions) * f.perProducer()
}

// shortage is nil unless so many partitions certainly cannot all work.
func (f *files) shortage(partitions int) error {
	tasks, clients := int64(partitions)*f.stages, f.forClients(partitions)*f.stages
	least := min(tasks, leastStores)*storeFiles + clients
	if least <= f.limit {
		return nil
	}
	enough := (processFiles + clients + tasks*(storeFiles+tableFiles) + 1023) / 1024 * 1024
	return fmt.Errorf("%d partitions need more than %d open files, and this process may have %d; "+
		"raise the limit with `ulimit -n %d` (LimitNOFILE in systemd, --ulimit nofile in Docker), or share the partitions among more instances",
		partitions, least, f.limit, enough)
}

// review returns what to log about the partitions that a member owns, and
// whether that should end the process.
func (f *files) review(owned, all int, now time.Time) (fatal bool, err error) {
	if f.began.IsZero() && owned > 0 {
		f.began = now
	}
	if owned < all || f.alone.IsZero() {
		f.alone = now
	}
	if err = f.shortage(owned); err == nil {
		return false, nil
	}
	if now.Sub(f.alone) >= aloneFor && now.Sub(f.began) < refuseWithin {
		return true, err
	}
	if now.Sub(f.told) < remindEvery {
		return false, nil
	}
	f.told = now
	return false, err
}

// FileShortage says why this process could not run all the partitions that it
// may be given, or is nil. A member of a group may get only some of them.
func (s *Session) FileShortage() error { return s.files.shortage(len(s.Chosen())) }

// checkFiles takes the number of partitions that the process has and that there are, every
// second or more often. It logs a shortage of open files. It returns one only if the
// process has been left with all partitions from its start.
func (s *Session) checkFiles(owned, all int) error {
	fatal, err := s.files.review(owned, all, time.Now())
	if err != nil && !fatal {
		s.Config.Log.Error("too few open files are allowed", "error", err)
		return nil
	}
	return err
}
