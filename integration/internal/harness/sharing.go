package harness

import (
	"fmt"
	"slices"

	"example.com/kafka-dedup/internal/mark"
)

// Together returns a variant whose processes have one shared producer on any machine.
// Each is the same static member, so that after a kill it need not wait for a session.
func (p *Pipeline) Together() *Pipeline {
	return p.OneProducer().With("-X", "group.instance.id=only")
}

// OneProducer returns a variant whose processes have one shared producer on any machine.
func (p *Pipeline) OneProducer() *Pipeline {
	variant := p.With()
	variant.Env = append(variant.Env, "GOMAXPROCS=2")
	return variant
}

// Producers returns the shared producer that each partition's last commit names, or "".
func (p *Pipeline) Producers() []string {
	p.t.Helper()
	names := make([]string, p.Partitions)
	for partition, entry := range p.entries() {
		names[partition] = mark.Commit{Metadata: entry.Metadata}.Shared()
	}
	return names
}

// WaitProducers waits until each partition's last commit names a shared producer, and
// returns the different names.
func (p *Pipeline) WaitProducers() (names []string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if names = p.Producers(); slices.Contains(names, "") {
			return fmt.Errorf("the partitions name the shared producers %q", names)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// TransactionalID returns the id that writes a partition, going by its last commit.
func (p *Pipeline) TransactionalID(partition int32) string {
	p.t.Helper()
	if name := p.Producers()[partition]; name != "" {
		return p.Name + "-shared-" + name
	}
	return fmt.Sprintf("%s-%d", p.Name, partition)
}
