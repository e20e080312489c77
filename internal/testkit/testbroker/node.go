package testbroker

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Node is one broker. Its data outlives Kill.
type Node struct {
	ID      int
	Address string

	controller string
	dir        string
	fast       bool
	process    *os.Process
	exited     chan struct{}
}

func (n *Node) java(ctx context.Context, arguments ...string) *exec.Cmd {
	tuning := []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	if n.fast {
		tuning = []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"}
	}
	tuning = append(tuning, "-XX:-UsePerfData", "-cp", filepath.Join(os.Getenv("TEST_KAFKA_LIBS"), "*"),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info")
	command := exec.CommandContext(ctx, os.Getenv("TEST_JAVA"), append(tuning, arguments...)...)
	DieWithParent(command)
	if !n.fast { // A benchmark's broker competes as any other program would.
		giveOwnShare(command)
	}
	return command
}

func (n *Node) properties() string { return filepath.Join(n.dir, "server.properties") }

func (n *Node) format(ctx context.Context, clusterID string, settings map[string]string, extra []string) error {
	var text []byte
	for name, value := range settings {
		text = fmt.Appendf(text, "%s=%s\n", name, value)
	}
	if err := os.MkdirAll(n.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(n.properties(), text, 0o600); err != nil {
		return err
	}
	arguments := append([]string{"kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", n.properties()}, extra...)
	if output, err := n.java(ctx, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("formatting broker %d: %w\n%s", n.ID, err, output)
	}
	return nil
}

// Start starts a broker that is not running, and waits until it serves.
func (n *Node) Start(ctx context.Context) error {
	log, err := os.Create(filepath.Join(n.dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command := n.java(context.Background(), "kafka.Kafka", n.properties())
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.process, n.exited = command.Process, exited
	go func() {
		defer close(exited)
		_ = command.Wait() // The log says why it ended.
	}()
	for !bytes.Contains(n.Log(), []byte("Kafka Server started")) {
		select {
		case <-exited:
			return fmt.Errorf("broker %d exited:\n%s", n.ID, n.Log())
		case <-ctx.Done():
			return fmt.Errorf("broker %d has not started: %w\n%s", n.ID, ctx.Err(), n.Log())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// Log returns the broker's warnings and errors since it last started.
func (n *Node) Log() []byte {
	text, _ := os.ReadFile(filepath.Join(n.dir, "server.log")) // No log reads as an empty one.
	return text
}

// PID is the process id of a broker that is running.
func (n *Node) PID() int { return n.process.Pid }

// Kill ends the broker as kill -9 does, if it is running.
func (n *Node) Kill() {
	if n.process != nil {
		_ = n.process.Kill() // It may have exited already.
		<-n.exited
		n.process = nil
	}
}
