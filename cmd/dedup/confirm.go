package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// yesFlag has no variable and no place in a file: a permanent yes would
// accept future losses unseen.
func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Usage: "go ahead without asking", DisableDefaultText: true}
}

// confirm returns nil if the operator says yes.
func confirm(c *cli.Context, question string) error {
	if c.Bool("yes") {
		return nil
	}
	fmt.Fprintf(c.App.ErrWriter, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.App.Reader).ReadString('\n') // No answer is a no.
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
