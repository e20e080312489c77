// Command bench compares dedup with a bare transactional copy and a Kafka
// Streams job, on one real broker. Start it with `make bench`; it needs Linux.
//
// Contenders are child processes that run one at a time and are measured from
// outside: progress by their group's committed offsets, CPU and memory through
// /proc. Every output is read back, and one that is not exact fails the run.
//
// To add a scenario, write a scenario_NAME.go and list it in scenarios.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// scenario is one question, answered in tables.
type scenario struct {
	name, about string
	run         func(context.Context, *bench) ([]*table, error)
	needs       needs
}

// needs is what a scenario asks of the run that it is part of.
type needs int

const (
	// backlog is a broker that has been warmed up on the standard workload.
	backlog needs = iota
	// recoveries is that, and the recovery figures of the baselines.
	recoveries
	// noBacklog spares the run the standard workload.
	noBacklog
)

// scenarios run in this order, the longest last.
var scenarios = []scenario{
	{"throughput", "* dedup, the copy and Kafka Streams on 4 partitions", throughput, backlog},
	{"single", "* the same on 1 partition", singlePartition, backlog},
	{"far", "* the same on 4 partitions, with 20 ms more for each round trip to the broker", farThroughput, backlog},
	{"builds", "dedup and the build of -against, on 4 and 48 partitions", builds, backlog},
	{"recovery", "restart after kill -9, and after a lost disk", recovery, recoveries},
	{"backup", "the cost of backups, and a lost disk with one", backup, recoveries},
	{"state", "* the state topic: its cost, its size, and a lost disk", stateTopic, backlog},
	{"state-4kb", "* the same with a tenth as many records, of 4 KB", bulkyStateTopic, backlog},
	{"edits", "time and peak memory to preload as many ids as records, and to forget a tenth", edits, backlog},
	{"handover", "how soon a second member takes over after a clean stop and kill -9", handover, backlog},
	{"json", "an id from JSON, Avro and Protobuf against the key", jsonID, backlog},
	{"judging", "--changed, --newer and --renew on nine updates of each id, and a cel: id", judging, backlog},
	{"latency", "* latency, CPU, memory, threads and sockets at 2,000 records/s on 48 partitions", latency, noBacklog},
	{"latency-wide", "* the same on 512 partitions", wideLatency, noBacklog},
	{"latency-far", "* the same on 4 partitions, with 20 ms more for each round trip", farLatency, noBacklog},
	{"idle", "* idle CPU on 48 partitions, after a tiny backlog", idle, noBacklog},
	{"pool", "the consumer library with 1, 8 and 64 workers", workerPool, backlog},
	{"partitions", "* throughput and idle CPU on 48 partitions", manyPartitions, backlog},
	{"old-ids", "* the rate for repeats of old ids against new ones, with --memory 256MiB", oldIDs, backlog},
	{"small", "peak memory with --memory 256MiB", small, backlog},
	{"memory", "peak memory on 48 partitions with twice the ids, during backups", memory, backlog},
	{"shapes", "10 KB records, nine repeats in ten, one hot partition", shapes, backlog},
	{"steady", "disk and throughput over ten windows", steady, backlog},
	{"assemble", "dedup assemble against dedup, holding a hundredth and a tenth of the records", assembleParts, backlog},
	{"sort", "dedup sort likewise", sortRecords, backlog},
	{"held", "both stages holding ten times --memory 128MiB", holdTenTimes, backlog},
	{"packed", "peak memory with --memory 256MiB on input that compresses a thousandfold", packed, backlog},
	{"bulky", "peak memory with --memory 256MiB on records and messages of megabytes", bulky, backlog},
	{"estate", "memory, threads, sockets and CPU for 200 and 2,000 quiet topics", estates, noBacklog},
	{"estate-backlog", "* a backlog in a pipeline that may have many inputs", amongMany, backlog},
	{"standby", "takeover by a standby, with as many ids as records and with ten times as many", standbys, noBacklog},
	{"large", "ten times the records: rate, disk, recovery, cold repeats", large, recoveries},
}

type options struct {
	against             string
	dedup, streams, out string
	scenarios           []scenario
	records, large      int64
	rounds              int
	watch, warmUpTime   time.Duration
	alone               bool
	flags               []string
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if len(os.Args) > 1 && os.Args[1] == copyCommand {
		err = runCopy(ctx, os.Args[2:])
	} else if chosen, usageErr := parseOptions(os.Args[1:]); usageErr != nil {
		fmt.Fprintln(os.Stderr, "bench:", usageErr)
		os.Exit(2)
	} else {
		err = run(ctx, chosen)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// minRecords gives every partition of every scenario something to do.
const minRecords = 10_000

func parseOptions(arguments []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.against, "against", "", "another build of the `program`, for builds and as a further contender in the scenarios with a *")
	flags.BoolVar(&o.alone, "alone", false, "leave Kafka Streams and the copy out of the scenarios with a *")
	flags.Func("flags", "more `flags` for dedup run, with blanks between; the build of -against does not get them", func(text string) error {
		o.flags = append(o.flags, strings.Fields(text)...)
		return nil
	})
	flags.StringVar(&o.dedup, "dedup", "bin/dedup", "the `program` to measure")
	flags.StringVar(&o.streams, "streams", "", "the Kafka Streams job's class `path`, from tools/need streams")
	flags.StringVar(&o.out, "out", "bin/bench-results", "the `folder` for results.json, results.md and the charts")
	flags.Int64Var(&o.records, "records", 10_000_000, "the size of the standard workload; the others follow it")
	flags.Int64Var(&o.large, "large", 0, "the records of the large scenario (default ten times -records)")
	flags.IntVar(&o.rounds, "rounds", 3, "how often contenders that are compared take turns; the median counts")
	flags.DurationVar(&o.watch, "watch", 10*time.Second, "how long latency and idle CPU are watched")
	flags.DurationVar(&o.warmUpTime, "warm-up", 30*time.Second, "how long traffic flows, or the idle scenario rests, before it is watched")
	names := flags.String("run", "throughput,recovery", "the `scenarios`, with commas between, or all")
	flags.Usage = func() {
		fmt.Fprintln(flags.Output(), "Usage: make bench BENCH='-run throughput,json -records 1000000'")
		flags.PrintDefaults()
		fmt.Fprint(flags.Output(), scenarioList())
	}
	_ = flags.Parse(arguments) // It exits on an error.
	if o.large == 0 {
		o.large = 10 * o.records
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; name scenarios as in -run throughput,json", flags.Arg(0))
	case min(o.records, o.large) < minRecords:
		return o, fmt.Errorf("-records and -large must be at least %d", minRecords)
	case o.rounds < 1:
		return o, errors.New("-rounds must be at least 1")
	case min(o.watch, o.warmUpTime) < time.Second:
		return o, errors.New("-watch and -warm-up must be at least 1s")
	}
	o.scenarios, err = selectScenarios(*names)
	return o, err
}

func selectScenarios(list string) ([]scenario, error) {
	wanted := map[string]bool{}
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		name = strings.TrimSpace(name)
		if name != "all" && !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.name == name }) {
			return nil, fmt.Errorf("there is no scenario %q\n%s", name, scenarioList())
		}
		wanted[name] = true
	}
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !wanted["all"] && !wanted[s.name] }), nil
}

func scenarioList() string {
	text := []byte("Scenarios:\n")
	for _, s := range scenarios {
		text = fmt.Appendf(text, "  %-12s %s\n", s.name, s.about)
	}
	return string(text)
}

// run goes on after a scenario has failed, so that the others' time is not lost.
func run(ctx context.Context, o options) error {
	report, err := newReport(o)
	if err != nil {
		return err
	}
	b, err := startBench(ctx, o)
	if err != nil {
		return err
	}
	defer b.close()
	var failures []error
	for _, s := range o.scenarios {
		tables, err := s.run(ctx, b)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err = errors.Join(err, b.dropInputs(ctx)); err != nil {
			log.Printf("scenario %s FAILED: %v", s.name, err)
			failures = append(failures, fmt.Errorf("scenario %s failed: %w", s.name, err))
			report.Failed = append(report.Failed, s.name)
		}
		if len(o.flags) > 0 {
			for _, t := range tables {
				t.Method += " **With -flags:** `" + strings.Join(o.flags, " ") + "`."
			}
		}
		if err := report.add(tables, b.results); err != nil {
			return err
		}
	}
	log.Printf("the results are in %s", o.out)
	return errors.Join(failures...)
}
