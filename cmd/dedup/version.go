package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/store/rocks"
)

// version names a release; set it with -ldflags=-X=main.version=NAME. Without
// it, Go names the build after its commit.
var version string

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:      "version",
		Usage:     "name this build, and the librdkafka and RocksDB that it runs on",
		UsageText: "dedup version",
		Action:    printVersion,
	}
}

func printVersion(c *cli.Context) error {
	_, err := fmt.Fprintf(c.App.Writer, "dedup %s (%s, %s/%s)\nlibrdkafka %s\nRocksDB %s\n",
		buildName(), runtime.Version(), runtime.GOOS, runtime.GOARCH, confluent.LibraryVersion(), rocks.Version())
	return err
}

func buildName() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "(devel)" {
		return cmp.Or(version, "devel")
	}
	return cmp.Or(version, info.Main.Version, "devel")
}
