// Command dedup copies one Kafka topic to another and lets each id through
// exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/offsets"
)

// The exit statuses.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitStopped = 3
)

func main() {
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the process at once, which is safe too.
	context.AfterFunc(ctx, release)
	// A limit on file sizes is a full disk like any other, also in RocksDB's threads.
	signal.Ignore(syscall.SIGXFSZ)
	err := newApp().RunContext(ctx, os.Args)
	if err != nil && !errors.Is(err, ctx.Err()) {
		if _, logged := errors.AsType[loggedError](err); !logged {
			fmt.Fprintln(os.Stderr, "dedup:", errorText(err))
		}
		os.Exit(exitStatus(err))
	}
}

func exitStatus(err error) int {
	if many, ok := errors.AsType[manyErrors](err); ok {
		return many.status
	}
	if _, ok := errors.AsType[pipeline.UsageError](err); ok {
		return exitUsage
	}
	if _, ok := errors.AsType[*offsets.Stop](err); ok {
		return exitStopped
	}
	return exitFailed
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "dedup",
		Usage: "copy a Kafka topic to another and let each id through exactly once",
		UsageText: "dedup demo\n" +
			"dedup run --brokers localhost:9092 --input orders --output orders-unique --id json:order.id\n" +
			"dedup run --config dedup.yaml\n" +
			"dedup COMMAND --help",
		Description: "A flag such as --state-dir is also the variable DEDUP_STATE_DIR, and the key state-dir in the --config file.\n" +
			"Flags override variables, which override the file. In any value, ${env:NAME} and ${file:PATH} fetch a secret.",
		CustomAppHelpTemplate: helpTemplate,
		Commands: append(stageCommands(),
			lookupCommand(),
			forgetCommand(),
			rememberCommand(),
			backupCommand(),
			rebuildCommand(),
			checkCommand(),
			verifyCommand(),
			resolveCommand(),
			resetCommand(),
			statusCommand(),
			listCommand(),
			demoCommand(),
			versionCommand(),
			completionCommand(),
			wordsCommand(),
		),
		Flags: []cli.Flag{&cli.BoolFlag{Name: "version", Hidden: true}},
		// A path or a setting may hold a comma.
		DisableSliceFlagSeparator: true,
		Action:                    unknownCommand,
		OnUsageError:              explainUsage,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	for _, command := range everyCommand(app.Commands) {
		prepare(command)
	}
	return app
}
