package lfu

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	// scanShare is the part of a node's budget that a scan takes.
	scanShare = 0.55
	// A page holds the server up for well under a millisecond. keyPrice covers its part in SCAN and its OBJECT FREQ.
	keysPerPage, keyPrice = 250, 6 * time.Microsecond
	// A node that has not answered for this long is left out.
	patience = 10 * time.Second
)

// Neither command counts as a use of a key.
var (
	CounterFeature = link.Feature{Command: "OBJECT FREQ", Effect: "keys' LFU counters are unknown", ACL: "+object|freq ~*"}
	ScanFeature    = link.Feature{Command: "SCAN", Effect: "the LFU counters cannot be scanned", ACL: "+scan"}
)

// Walker does one node's part of the scans. It belongs to the link's goroutine, and a nil one does nothing.
type Walker struct {
	scanner *Scanner
	link    *link.Link
	pace    link.Pace
	walk
}

type walk struct {
	number int
	progress
	// databases are those that are left.
	databases []int
	cursor    uint64
	heard     time.Time
}

// Walker is nil if the scanner is.
func (s *Scanner) Walker(l *link.Link) *Walker {
	if s == nil {
		return nil
	}
	return &Walker{scanner: s, link: l}
}

// joins reports whether there is work to do.
func (w *Walker) joins() bool {
	if w == nil {
		return false
	}
	number := w.scanner.running()
	if number != 0 && number != w.number {
		w.walk = walk{number: number, heard: time.Now()}
	}
	return number != 0 && !w.done
}

// Miss notes that the node did not answer.
func (w *Walker) Miss() {
	if w.joins() && time.Since(w.heard) > patience {
		w.skip("it does not answer")
		w.scanner.record(w.number, w.link.Addr, w.progress, nil)
	}
}

func (w *Walker) skip(why string) { w.done, w.skipped, w.total = true, why, w.scanned }

// Step reads as many keys as one tick's part of the budget pays for.
func (w *Walker) Step(ctx context.Context, server *info.Info) {
	if !w.joins() || !w.pace.Due(w.link.Budget) {
		return
	}
	if w.databases == nil {
		only := w.link.Target.DB
		w.databases = slices.DeleteFunc(append([]int{}, server.Databases...), func(db int) bool { return only != target.AllDatabases && db != only })
	}
	w.total, w.heard = server.Keys, time.Now()
	if !server.HasLFU() {
		w.skip("its policy is " + server.EvictionPolicy)
	}
	var found []snapshot.LFUCounter
	w.pace.Run(w.link.Budget, scanShare, 0, func() {
		affordable := max(int(scanShare*w.link.Budget.Limit()*float64(clock.Tick/keyPrice)), 1)
		for ; affordable > 0 && !w.done && time.Since(w.heard) < clock.Tick/2; affordable -= keysPerPage {
			found = append(found, w.page(ctx, server, min(affordable, keysPerPage))...)
		}
	})
	w.scanner.record(w.number, w.link.Addr, w.progress, found)
}

func (w *Walker) page(ctx context.Context, server *info.Info, count int) (found []snapshot.LFUCounter) {
	if w.done = len(w.databases) == 0; w.done {
		w.total = w.scanned
		return nil
	}
	l, db, session := w.link, w.databases[0], w.link.Session
	page := redis.NewScanCmd(ctx, nil, "SCAN", w.cursor, "COUNT", count)
	read := l.Enter(ctx, server, db) && l.Try(ctx, ScanFeature, page)
	keys, cursor := page.Val()
	questions := make([]link.Question, len(keys))
	for i, key := range keys {
		questions[i] = link.Question{Feature: CounterFeature, Cmd: redis.NewCmd(ctx, "OBJECT", "FREQ", key), Answer: func(cmd *redis.Cmd) {
			counter, err := cmd.Int()
			if l.CountLookup(err == nil); err == nil {
				found = append(found, snapshot.NewLFUCounter(key, db, l.Addr, counter))
			}
		}}
	}
	l.Ask(ctx, questions)
	for _, needed := range []link.Feature{ScanFeature, CounterFeature, link.Select, link.ReadOnly} {
		if limit, denied := l.Denied(needed); denied && (!read || needed == CounterFeature) {
			w.skip(limit.Effect + "; " + limit.Fix)
		}
	}
	// A new connection would have been in database 0.
	if !read || session != l.Session {
		return nil
	}
	if w.cursor, w.scanned = cursor, w.scanned+int64(len(keys)); cursor == 0 {
		w.databases = w.databases[1:]
	}
	return found
}
