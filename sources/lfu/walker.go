package lfu

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	// scanShare is the part of a node's allowance that a scan takes.
	scanShare = 0.7
	// A page holds the server up for well under a millisecond. keyPrice covers its part in SCAN and its OBJECT FREQ.
	keysPerPage, keyPrice = 250, 6 * time.Microsecond
	// A node that has not answered for this long is left out.
	silenceLimit = 10 * time.Second
)

// Neither command counts as a use of a key.
var (
	CounterFeature = link.Feature{Command: "OBJECT FREQ", Effect: "keys' LFU counters are unknown", ACL: "+object|freq ~*"}
	ScanFeature    = link.Feature{Command: "SCAN", Effect: "the LFU counters cannot be scanned", ACL: "+scan"}
)

// Walker does one node's part of the scans. It belongs to the link's goroutine, and a nil one does nothing.
type Walker struct {
	scanner  *Scanner
	link     *link.Link
	throttle link.Throttle
	walk
}

type walk struct {
	number int
	progress
	// databases are those that are left to scan.
	databases  []int
	cursor     uint64
	lastAnswer time.Time
}

// Walker returns the walker for one node, or nil if the scanner is nil.
func (s *Scanner) Walker(l *link.Link) *Walker {
	if s == nil {
		return nil
	}
	return &Walker{scanner: s, link: l}
}

// hasWork joins any new scan, and reports whether this node's part in it is unfinished.
func (w *Walker) hasWork() bool {
	if w == nil {
		return false
	}
	number := w.scanner.running()
	if number != 0 && number != w.number {
		w.walk = walk{number: number, lastAnswer: time.Now()}
	}
	return number != 0 && !w.done
}

// NoteNoAnswer records that the node did not answer.
func (w *Walker) NoteNoAnswer() {
	if w.hasWork() && time.Since(w.lastAnswer) > silenceLimit {
		w.skip("it does not answer")
		w.scanner.record(w.number, w.link.Addr, w.progress, nil)
	}
}

func (w *Walker) skip(why string) {
	w.done = true
	w.skipped = why
	w.total = w.scanned
}

// Step reads as many keys as one tick's part of the budget pays for.
func (w *Walker) Step(ctx context.Context, server *info.Info) {
	now := time.Now()
	if !w.hasWork() || !w.throttle.Due(w.link.Budget, now) {
		return
	}
	if w.databases == nil {
		only := w.link.Target.DB
		w.databases = slices.DeleteFunc(
			append([]int{}, server.Databases...),
			func(db int) bool { return only != target.AllDatabases && db != only },
		)
	}
	w.total = server.Keys
	w.lastAnswer = now
	if !server.HasLFU() {
		w.skip("its policy is " + server.EvictionPolicy)
	}
	// The operator is waiting for the scan, so the node gets more than a calm one's allowance.
	w.link.Budget.NoteNews(now)
	var found []snapshot.LFUCounter
	w.throttle.Run(w.link.Budget, now, scanShare, 0, func() {
		affordable := max(int(scanShare*w.link.Budget.Allowance(now)*float64(clock.Tick/keyPrice)), 1)
		for ; affordable > 0 && !w.done && time.Since(w.lastAnswer) < clock.Tick/2; affordable -= keysPerPage {
			found = append(found, w.page(ctx, server, min(affordable, keysPerPage))...)
		}
	})
	w.scanner.record(w.number, w.link.Addr, w.progress, found)
}

func (w *Walker) page(ctx context.Context, server *info.Info, count int) (found []snapshot.LFUCounter) {
	if len(w.databases) == 0 {
		w.done = true
		w.total = w.scanned
		return nil
	}
	l, db, session := w.link, w.databases[0], w.link.Session
	page := redis.NewScanCmd(ctx, nil, "SCAN", w.cursor, "COUNT", count)
	read := l.UseDatabase(ctx, server, db) && l.Try(ctx, ScanFeature, page)
	keys, cursor := page.Val()
	requests := make([]link.Request, len(keys))
	for i, key := range keys {
		requests[i] = link.Request{Feature: CounterFeature, Cmd: redis.NewCmd(ctx, "OBJECT", "FREQ", key), OnReply: func(cmd *redis.Cmd) {
			counter, err := cmd.Int()
			l.CountLookup(err == nil)
			if err == nil {
				name := key[:min(len(key), escape.MaxKeyBytes)]
				found = append(found, snapshot.LFUCounter{Key: snapshot.NewKey(name, db, l.Addr), Counter: counter})
			}
		}}
	}
	l.Pipeline(ctx, requests)
	for _, needed := range []link.Feature{ScanFeature, CounterFeature, link.Select, link.ReadOnly} {
		if degradation, denied := l.Denied(needed); denied && (!read || needed == CounterFeature) {
			w.skip(degradation.Effect + "; " + degradation.Fix)
		}
	}
	// A new connection would have been in database 0.
	if !read || session != l.Session {
		return nil
	}
	w.cursor = cursor
	w.scanned += int64(len(keys))
	if cursor == 0 {
		w.databases = w.databases[1:]
	}
	return found
}
