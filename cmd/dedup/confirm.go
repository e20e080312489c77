package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

// yesFlag has no variable and no place in a file: a permanent yes would
// accept future losses unseen.
func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Usage: "go ahead without asking", DisableDefaultText: true}
}

// openTerminal is for a command whose standard input holds data, and so cannot hold the answer.
func openTerminal() (*os.File, error) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil, errors.New("there is no terminal")
	}
	return os.Open("/dev/tty")
}

// confirmFrom returns nil if the operator says yes.
func confirmFrom(c *cli.Context, from io.Reader, question string) error {
	if c.Bool("yes") {
		return nil
	}
	fmt.Fprintf(c.App.ErrWriter, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(from).ReadString('\n') // No answer is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-c.Done():
	}
	fmt.Fprintln(c.App.ErrWriter)
	return errors.New("nothing was changed; answer yes, or add --yes")
}
