package main

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/config"
	"example.com/kafka-dedup/internal/pipeline"
)

// This file reads all pipelines that a command is given. Each of a file's pipelines gets
// flags of its own, which are then read like those of a command line.

// pipelineReader reads one pipeline from flags.
type pipelineReader func(*cli.Context) (description, error)

// readPipelines returns those of the file, or the one that --name chooses, or else the only one.
func readPipelines(c *cli.Context, read pipelineReader) ([]description, error) {
	l := layersOf(c)
	if l.pipelines != nil {
		return l.readListed(c, read)
	}
	flags, err := l.flagsOfOnly(c)
	if err != nil {
		return nil, err
	}
	d, err := read(flags)
	return []description{d}, err
}

// inputChooses reports whether --input may choose among the inputs that other layers give.
func (l *layers) inputChooses(c *cli.Context, weaker ...layer) bool {
	return canChoose(c) && l.flags.has(inputOption) && !l.flags.has(patternOption) && slices.ContainsFunc(weaker, layer.hasInputs)
}

// flagsOfOnly lets --input choose if there are many inputs. A single one it replaces, as any flag would.
func (l *layers) flagsOfOnly(c *cli.Context) (*cli.Context, error) {
	if !l.inputChooses(c, l.variables, l.file) {
		return c, nil
	}
	whole, err := newFlags(c, l.flags.without(inputOption), l.variables, l.file)
	if err != nil {
		return nil, err
	}
	v := &values{Context: whole}
	if v.text(patternOption) == "" && len(readInputs(v)) <= 1 && !strings.Contains(v.text("output"), pipeline.Placeholder) {
		return c, nil
	}
	return whole, chooseInputs(c)
}

func (l *layers) readListed(c *cli.Context, read pipelineReader) (all []description, _ error) {
	wanted := (&values{Context: c}).text("name")
	var names []string
	lines := map[string]int{}
	for _, p := range l.pipelines {
		// A pipeline that is not wanted may need secrets that this machine lacks.
		if name := p.writtenName(); wanted != "" && name != "" && name != wanted {
			names = append(names, name)
			continue
		}
		d, err := l.readOne(c, p, read)
		if err != nil {
			return nil, p.explain(l.path, err)
		}
		name := d.complete.Name
		if first, again := lines[name]; again {
			return nil, p.explain(l.path, usagef("the pipeline on line %d has the name %s too; give each its own", first, name))
		}
		if names, lines[name] = append(names, name), p.line; wanted == "" || name == wanted {
			all = append(all, d)
		}
	}
	if len(all) == 0 {
		return nil, usagef("%s has no pipeline %q%s; it has %s", l.path, wanted, suggest(wanted, names), nameSome(names))
	}
	configs := make([]pipeline.Config, len(all))
	for i, d := range all {
		configs[i] = d.complete
	}
	if err := pipeline.CompleteTogether(configs); err != nil {
		return nil, fmt.Errorf("%s: %w", l.path, err)
	}
	for i := range all {
		all[i].complete = configs[i] // Each now knows what the others write.
	}
	return all, nil
}

// writtenName is "" if the pipeline has the default name, or one that cannot be read.
func (p listedPipeline) writtenName() string {
	name, err := config.Expand(cmp.Or(p.layer["name"].items...))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(name)
}

// explain makes an error name the pipeline and a line.
func (p listedPipeline) explain(path string, err error) error {
	switch {
	case strings.HasPrefix(err.Error(), p.where+": "):
		return err
	case strings.HasPrefix(err.Error(), path+": "):
		return fmt.Errorf("%w (for%s)", err, strings.TrimPrefix(p.where, path+":"))
	}
	return fmt.Errorf("%s: line %d: %w", p.where, p.line, err)
}

func (l *layers) readOne(c *cli.Context, p listedPipeline, read pipelineReader) (description, error) {
	sources := []layer{l.flags.without("name"), l.variables.without("name"), p.layer, l.file}
	if l.inputChooses(c, sources[1:]...) {
		if err := chooseInputs(c); err != nil {
			return description{}, err
		}
		sources[0] = sources[0].without(inputOption)
	}
	if len(l.pipelines) > 1 && (&values{Context: c}).text("name") == "" && slices.ContainsFunc(sources[:2], layer.hasInputs) {
		return description{}, usagef("a flag or a variable would give every pipeline the same inputs; leave it out, or choose one pipeline with --name")
	}
	s, err := stageOf(c, sources[0], sources[1], p.layer, l.file)
	if err != nil {
		return description{}, err
	}
	// Each stage takes those defaults that its own command would.
	own := optionsOf([]*cli.Command{{Flags: s.flags()}})
	for _, name := range slices.Sorted(maps.Keys(p.layer)) {
		if own[name] == nil && name != "stage" {
			return description{}, usagef("%s: the stage %s has no such setting; remove it, or set the key stage to one of %s", p.layer[name].origin, s.name, stageNames())
		}
	}
	for i, source := range sources {
		sources[i] = maps.Clone(source)
		maps.DeleteFunc(sources[i], func(name string, _ layerValue) bool { return own[name] == nil })
	}
	flags, err := newFlags(c, append(sources, layer{"stage": {items: []string{s.name}}})...)
	if err != nil {
		return description{}, err
	}
	if runs(c) {
		flags.Command.Name = s.name
	}
	return read(flags)
}

// stageOf lets what a listed pipeline's own keys imply count for more than the file's defaults.
func stageOf(c *cli.Context, flags, variables, own, defaults layer) (stageCommand, error) {
	sources := []layer{flags, variables, own, defaults}
	at := slices.IndexFunc(sources, func(l layer) bool { return l.has("stage") })
	if s, implied := impliedStage(own.has); implied && !slices.ContainsFunc(sources[:3], func(l layer) bool { return l.has("stage") }) {
		return s, nil
	}
	if at >= 0 {
		named := sources[at]["stage"]
		name, err := config.Expand(named.items[0])
		s, unknown := stageNamed(strings.TrimSpace(name))
		if err = cmp.Or(err, unknown); err != nil {
			err = usagef("%s: %w", cmp.Or(named.origin, "--stage"), err)
		}
		return s, err
	}
	s, implied := impliedStage(func(name string) bool { return slices.ContainsFunc(sources, func(l layer) bool { return l.has(name) }) })
	if !implied {
		s, _ = stageNamed(c.Command.Name) // Any other command gets the default.
	}
	return s, nil
}

// newFlags returns a context in which a pipeline's options have the values of the layers.
// All other flags are those of c.
func newFlags(c *cli.Context, sources ...layer) (*cli.Context, error) {
	set, command := flag.NewFlagSet(c.Command.Name, flag.ContinueOnError), &cli.Command{Name: c.Command.Name}
	inherited := optionsInForce(c)
	for _, f := range anyStageFlags() {
		o := optionOf(f)
		if o == nil || slices.Contains(processOptions, o.name) {
			continue
		}
		if err := f.Apply(set); err != nil {
			return nil, err
		}
		if o.layered = true; inherited[o.name] != nil {
			o.given = inherited[o.name].given
		}
		command.Flags = append(command.Flags, f)
	}
	if err := set.Parse(append([]string{"--"}, c.Args().Slice()...)); err != nil {
		return nil, err
	}
	own := cli.NewContext(c.App, set, c)
	own.Command = command
	options := optionsOf([]*cli.Command{command})
	if err := fill(own, options, sources...); err != nil {
		return nil, err
	}
	return own, expand(own, options)
}
