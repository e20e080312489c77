package main

import (
	"cmp"
	"os"
	"slices"
	"strconv"
)

const streamsName, copyName = "Kafka Streams", "copy"

// contender is a program under measurement. It must commit its progress to the
// group that has the pipeline's name, begin the names of its own topics with
// that name, and exit with status 0 on SIGTERM.
type contender struct {
	name         string
	deduplicates bool
	command      func(*pipeline) []string
	// oncePerDevice says that it passes only the first update of each device.
	oncePerDevice bool
	// far makes it reach the broker only through the delay line.
	far bool
	// counted gives its process a census.
	counted bool
	// keepsState says that it has a state topic.
	keepsState bool
	// outputAfterInput says that its output is named NAME-INPUT.
	outputAfterInput bool
	// outputSettings are added to those of its output, as in "cleanup.policy=compact".
	outputSettings []string
}

func (c contender) named(name string) contender {
	c.name = name
	return c
}

// brokers is the address for the contender. The benchmark's own clients use the input's.
func (p *pipeline) brokers() string {
	if p.contender.far {
		return p.bench.far.Addr().String()
	}
	return p.input.brokers
}

// dedupBy is dedup with default settings but for flags and those of -flags.
func dedupBy(id string, flags ...string) contender {
	return contender{name: "dedup", deduplicates: true, command: func(p *pipeline) []string {
		return slices.Concat(p.dedupCommand("run"), []string{"--id", id}, flags, p.bench.flags)
	}}
}

func (p *pipeline) dedupCommand(command string) []string {
	return []string{
		p.bench.dedup, command, "--brokers", p.brokers(), "--name", p.name,
		"--input", p.input.topic, "--output", p.output, "--state-dir", p.stateDir(),
	}
}

func dedup(flags ...string) contender { return dedupBy("key", flags...) }

// otherBuild is the program of -against, or else dedup. It does not get the
// flags of -flags, which it may not know.
func otherBuild(flags ...string) contender {
	return contender{name: "other build", deduplicates: true, command: func(p *pipeline) []string {
		command := slices.Concat(p.dedupCommand("run"), []string{"--id", "key"}, flags)
		command[0] = cmp.Or(p.bench.against, command[0])
		return command
	}}
}

func bareCopy() contender {
	return contender{name: copyName, command: func(p *pipeline) []string {
		return []string{os.Args[0], copyCommand, p.brokers(), p.name, p.input.topic, p.output, strconv.Itoa(int(p.input.Partitions))}
	}}
}

func kafkaStreams() contender {
	return contender{name: streamsName, deduplicates: true, command: func(p *pipeline) []string {
		return []string{
			os.Getenv("TEST_JAVA"), "-Xmx1g", "-XX:+UseParallelGC", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + p.dir,
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", p.bench.streams,
			"Dedup", p.brokers(), p.name, p.input.topic, p.output, p.stateDir(), strconv.Itoa(int(p.input.Partitions)),
		}
	}}
}
