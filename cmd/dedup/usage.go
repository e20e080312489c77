package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"example.com/kafka-dedup/internal/pipeline"
)

// usagef returns an error that ends the program with the status for wrong usage.
func usagef(format string, arguments ...any) error {
	return pipeline.UsageError{Err: fmt.Errorf(format, arguments...)}
}

// everyCommand returns the commands and, after each, those below it.
func everyCommand(commands []*cli.Command) (all []*cli.Command) {
	for _, command := range commands {
		// The library adds one help command to every other, itself included.
		if command.Name != "help" {
			all = append(append(all, command), everyCommand(command.Subcommands)...)
		}
	}
	return all
}

// prepare gives a command what all have in common.
func prepare(command *cli.Command) {
	command.OnUsageError = explainUsage
	command.HideHelpCommand = true
	command.CustomHelpTemplate = helpTemplate
	action := command.Action
	if action == nil {
		return
	}
	command.Action = func(c *cli.Context) error {
		if !command.Args && c.Args().Present() {
			return strayArgument(c)
		}
		if err := applyLayers(c); err != nil {
			return err
		}
		return logFailure(c, action(c))
	}
}

const helpTemplate = `{{.HelpName}}: {{.Usage}}
{{if .Description}}
{{.Description}}
{{end}}{{if .UsageText}}
Examples:
{{indent 3 .UsageText}}
{{end}}{{if .VisibleCommands}}
Commands:{{template "visibleCommandTemplate" .}}
{{end}}
Flags:{{template "visibleFlagTemplate" .}}
`

func strayArgument(c *cli.Context) error {
	// The word may be a secret that a space has cut off from its flag.
	for _, name := range []string{settingsOption, "schema-registry-auth", "schema-registry-token"} {
		if c.IsSet(name) {
			return usagef("a word is neither a flag nor its value; write -X KEY=VALUE as one word, and quote any value that holds a space")
		}
	}
	if c.Command.Name == "check" && !c.IsSet(sampleOption) {
		return usagef("%q is not a flag or its value; to try the rule on a file, write %s %s", c.Args().First(), dashed(sampleOption), onOneLine(shellWord(c.Args().First())))
	}
	return usagef("%q is not a flag or its value; see `%s --help`", c.Args().First(), c.Command.HelpName)
}

func explainUsage(c *cli.Context, err error, _ bool) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return usagef("%w; see `%s --help`", err, c.Command.HelpName)
	}
	if err := misfit(c.Command.Name, name); err != nil {
		return err
	}
	if others := stagesWith(name); len(others) > 0 && slices.ContainsFunc(stages, func(s stageCommand) bool { return s.name == c.Command.Name }) {
		return usagef("%s is a flag of %s, not of `dedup %s`", dashed(name), strings.Join(others, " and "), c.Command.Name)
	}
	var names []string
	for _, flag := range c.Command.Flags {
		names = append(names, "--"+flag.Names()[0])
	}
	hint := suggest("--"+name, names)
	if hint == "" && slices.Contains(names, dashed(idsFromFlag)) {
		hint = " (put -- before an id that begins with a dash, and after all flags)"
	}
	return usagef("there is no flag --%s%s; see `%s --help`", name, hint, c.Command.HelpName)
}

// stagesWith returns the commands of the stages that have a flag.
func stagesWith(name string) (commands []string) {
	for _, s := range stages {
		if slices.ContainsFunc(s.flags(), func(flag cli.Flag) bool { return slices.Contains(flag.Names(), name) }) {
			commands = append(commands, "`dedup "+s.name+"`")
		}
	}
	return commands
}

func unknownCommand(c *cli.Context) error {
	if c.Bool("version") {
		return printVersion(c)
	}
	if !c.Args().Present() {
		_ = cli.ShowAppHelp(c) // The error below is the one to report.
		return usagef("name a command; `dedup demo` is a good first one")
	}
	var names []string
	for _, command := range c.App.VisibleCommands() {
		names = append(names, command.Name)
	}
	return usagef("there is no command %q%s; see `dedup --help`", c.Args().First(), suggest(c.Args().First(), names))
}

// nearest returns the name most like the one typed, and how like, from 0 to 1.
func nearest(typed string, names []string) (name string, likeness float64) {
	plain := func(text string) string { return strings.ToLower(strings.TrimLeft(text, "-")) }
	for _, candidate := range names {
		if score := smetrics.JaroWinkler(plain(typed), plain(candidate), 0.7, 4); score > likeness || name == "" {
			name, likeness = candidate, score
		}
	}
	return name, likeness
}

// suggest returns a clause that names the nearest of names, if any is near.
func suggest(typed string, names []string) string {
	if name, likeness := nearest(typed, names); likeness > 0.8 {
		return " (did you mean " + name + "?)"
	}
	return ""
}
