// Command app is a fleet of application instances that read and write the key "hot" through the library.
// It uses only what version 1 of the library exports, so it builds against that too. It ends when its input does.
//
// The first instance sends each line of the input as a command.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/client"
)

const key = "hot"

var (
	url          = flag.String("url", "", "the server, as redis://HOST:PORT")
	instances    = flag.Int("instances", 1, "how many instances to run")
	writers      = flag.Int("writers", 0, "how many of them write")
	reads        = flag.Int("reads", 100, "each instance's reads a second")
	writes       = flag.Int("writes", 10, "each writer's writes a second")
	printChanges = flag.Bool("print-changes", false, "print the time in Unix nanoseconds, and the value, whenever a read gives a new one")
)

func main() {
	flag.Parse()
	ctx, fleet := context.Background(), make([]*redis.Client, *instances)
	for i := range fleet {
		rdb := attach()
		fleet[i] = rdb
		last := ""
		go repeat(*reads, func() {
			if value := rdb.Get(ctx, key).Val(); *printChanges && value != last {
				last = value
				fmt.Println(time.Now().UnixNano(), value)
			}
		})
		if i < *writers {
			go repeat(*writes, func() { rdb.Incr(ctx, key) })
		}
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var args []any
		for word := range strings.FieldsSeq(lines.Text()) {
			args = append(args, word)
		}
		if err := fleet[0].Do(ctx, args...).Err(); err != nil {
			log.Fatal(err)
		}
	}
}

func attach() *redis.Client {
	options, err := redis.ParseURL(*url)
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(options)
	if _, err := client.Attach(rdb, client.Options{MaxStale: time.Hour}); err != nil {
		log.Fatal(err)
	}
	return rdb
}

// repeat makes up for a short delay, so that only a slow server lowers the rate.
func repeat(perSecond int, work func()) {
	const longestCatchUp = 100 * time.Millisecond
	period := time.Second / time.Duration(perSecond)
	for due := time.Now().Add(rand.N(period)); ; due = due.Add(period) {
		if time.Since(due) > longestCatchUp {
			due = time.Now()
		}
		time.Sleep(time.Until(due))
		work()
	}
}
