package actions

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/slot"
	"github.com/keyheat/keyheat/model/diagnosis"
)

// guardSubject has the guards of every action on a key.
func (d *draft) guardSubject(s *subject) {
	original, isCopy := rule.OriginalOf(s.key)
	switch {
	case isCopy:
		d.object(Refusal, "own-key", "Act on "+brief(original)+".", "%s is a copy, or a part, that keyheat made.", brief(s.key))
	case s.kept:
		d.object(Refusal, "own-key", "Act on its original, which keyheat rules names.", "%s is a copy that a keeper writes.", brief(s.key))
	case d.operator.Prefix.Owns(s.key):
		d.object(Refusal, "own-key", "Use keyheat rules.", "%s is one of keyheat's own keys.", brief(s.key))
	case s.node.migrates(s.key):
		d.objectToMigration(s.key)
	case s.node.err != nil && (d.Request.Action == Cache || d.Request.Action == Limit):
		// A rule has other homes, and this is just when it is needed most.
		d.object(Risk, "unanswering-node", "", "%v, so the key's type and size are unknown.", s.node.err)
	case s.node.err != nil:
		d.object(Refusal, "unanswering-node", "A local cache (c) or a limit (L) needs no answer from it.", "%v.", s.node.err)
	}
}

func (d *draft) objectToMigration(key string) {
	d.object(Refusal, "migrating-slot", "Try again when it has moved.", "Slot %d, which %s is in, is moving to another node.", slot.Of(key), brief(key))
}

// hazard is a way of using a key that a stale read, or another TTL, could break.
type hazard struct {
	name, instead string
	// of returns the rest of a sentence about the key, or nothing.
	of func(*subject) string
}

var hazards = []hazard{
	{"lock-or-limiter", "Throttle its callers instead.", (*subject).lockOrLimiter},
	{"written-by-scripts", "Throttle the script's callers instead.", func(s *subject) string {
		if s.recent.scripted > 0 && s.recent.writes > 0 {
			return "is written by scripts, which count on what they read"
		}
		return ""
	}},
	{"write-heavy", "Merge its increments (m), or split the key.", func(s *subject) string {
		if s.recent.merged {
			// Most of its writes no longer show.
			return "is write-heavy (its increments are being merged)"
		}
		if share := s.recent.writes / s.recent.demand; share >= diagnosis.WriteHeavy {
			return fmt.Sprintf("is write-heavy (%s of its traffic)", units.Percent(share))
		}
		return ""
	}},
}

var (
	wordBreak   = regexp.MustCompile(`([a-z])([A-Z])`)
	lockName    = regexp.MustCompile(`(^|[^a-z])(locks?|locked|lockout|mutex|redlock|semaphore|leases?)([^a-z]|$)`)
	limiterName = regexp.MustCompile(`(^|[^a-z])(rate[^a-z]?limit[a-z]*|limits?|limiter|throttl[a-z]+|quotas?|rl|attempts)([^a-z]|$)`)
)

func (s *subject) lockOrLimiter() string {
	uses := func(commands ...string) bool {
		return slices.ContainsFunc(s.recent.commands, func(used string) bool { return slices.Contains(commands, strings.ToUpper(used)) })
	}
	name := strings.ToLower(wordBreak.ReplaceAllString(s.key, "$1 $2"))
	switch {
	case uses("SETNX") || uses("SET") && uses("DEL", "UNLINK", "DELEX", "DELIFEQ") && s.recent.writes > s.recent.demand/2:
		return "is used like a lock"
	case uses("CL.THROTTLE") || uses("INCR", "INCRBY", "DECR", "HINCRBY", "ZADD") && uses("EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT", "ZREMRANGEBYSCORE"):
		return "is used like a rate limiter"
	case lockName.MatchString(name):
		return "is named like a lock"
	case limiterName.MatchString(name):
		return "is named like a rate limiter's key"
	}
	return ""
}

// guardUse objects to the first hazard of each key. harm says what the action would then do.
func (d *draft) guardUse(harm string, subjects ...*subject) {
	reasons := map[string][]string{}
	for _, s := range subjects {
		for _, h := range hazards {
			if reason := h.of(s); reason != "" {
				reasons[h.name] = append(reasons[h.name], brief(s.key)+" "+reason)
				break
			}
		}
	}
	for _, h := range hazards {
		if len(reasons[h.name]) > 0 {
			d.object(Risk, h.name, h.instead, "%s: %s.", some(reasons[h.name]), harm)
		}
	}
	for _, s := range subjects {
		if why := d.blindness(s); why != "" {
			d.object(Risk, "unseen-traffic", "Allow MONITOR, or add --tap pubsub.", "keyheat cannot tell how %s is used: %s.", brief(s.key), why)
			return
		}
	}
}

const (
	staleHarm = "callers would act on an old value"
	ttlHarm   = "another expiry could lock users out, or lose what was written"
)

func (d *draft) blindness(s *subject) string {
	if s.recent.vague {
		return "HOTKEYS does not tell reads from writes"
	}
	if s.recent.demand > 0 || s.node.err != nil {
		return ""
	}
	if d.recent == nil || !d.recent.Settled {
		return "it has not watched for long enough"
	}
	if n := d.watched(d.recent, s.node); n == nil || !n.Up {
		return s.node.addr + " has not been seen"
	} else if len(n.Sources) == 0 || n.Blind != "" && n.Ops > 0 {
		return n.Blind
	}
	return ""
}

func (d *draft) guardSize(subjects ...*subject) {
	var big []string
	for _, s := range subjects {
		if s.bytes > diagnosis.BigKey {
			big = append(big, fmt.Sprintf("%s is big (%s in memory)", brief(s.key), units.Bytes(s.bytes)))
		} else if !s.bytes.Known() && s.keyType != "" {
			big = append(big, brief(s.key)+" may be big, as MEMORY USAGE is refused")
		}
	}
	if len(big) > 0 {
		d.object(Risk, "big-key", "Split it first, or read it from replicas (R).", "%s: each refresh would move all of it.", some(big))
	}
}
