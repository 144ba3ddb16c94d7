// Keyheat is top for Redis hot keys.
package main

import (
	"os"

	"github.com/keyheat/keyheat/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:])) }
