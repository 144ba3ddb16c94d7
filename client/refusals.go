package client

import (
	"errors"
	"net"
	"regexp"

	"github.com/redis/go-redis/v9"
)

// A proxy can answer with an error after it has passed a command on. So only these prove that one did not run.
var (
	lastingRefusal = regexp.MustCompile(`^(WRONGTYPE|NOPERM|NOSCRIPT|ERR .*(overflow|not an integer|unknown command|user_script|wrong number of arg))`)
	passingRefusal = regexp.MustCompile(`^(NOAUTH|OOM|READONLY|LOADING|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|MISCONF|NOREPLICAS|BUSY|MOVED|ASK|ERR max number of clients)`)
	// go-redis has no values for these.
	noServer = regexp.MustCompile(`all ring shards are down|all sentinels specified in configuration are unreachable`)
)

// neverApplied reports whether the server refused the command, or never got it.
func neverApplied(err error) bool {
	refusal, refused := errors.AsType[redis.Error](err)
	return refused && lastingRefusal.MatchString(refusal.Error()) || isOutage(err)
}

// isOutage is neverApplied for a reason that may pass.
func isOutage(err error) bool {
	if refusal, refused := errors.AsType[redis.Error](err); refused {
		return passingRefusal.MatchString(refusal.Error())
	}
	dial, isNet := errors.AsType[*net.OpError](err)
	return isNet && dial.Op == "dial" || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) || noServer.MatchString(err.Error())
}
