package actions

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
)

// findChange finds the change that the request names, or else the newest eligible one, and guards against its having been made
// on another server. It also returns the eligible change before that one, if any. verb is "undo" or "finish".
func findChange(
	p *planner, verb string, eligible func(*journal.Entry, time.Time) bool,
) (change *journal.Change, previous *journal.Entry, err error) {
	all, _, err := p.operator.Journal.Entries()
	if err != nil {
		return nil, nil, err
	}
	here := p.server
	entries := slices.DeleteFunc(slices.Clone(all), func(e *journal.Entry) bool { return !eligible(e, time.Now()) })
	if e := newestOn(here, entries); p.request.ID == "" && e != nil {
		p.request.ID = e.ID
	} else if p.request.ID == "" && len(entries) > 0 {
		// The wrong-server guard will say where this change was made.
		p.request.ID = entries[len(entries)-1].ID
	} else if p.request.ID == "" {
		return nil, nil, errors.New("there is no change to " + verb)
	}
	change, err = p.operator.Journal.Change(p.request.ID)
	if err != nil {
		return nil, nil, err
	}
	named := func(e *journal.Entry) bool { return e.ID == change.ID }
	at := slices.IndexFunc(entries, named)
	if at < 0 {
		return nil, nil, fmt.Errorf("there is nothing to %s in change %s: %s", verb, change.ID,
			whyIneligible(all[slices.IndexFunc(all, named)]))
	}

	p.plan.addLine("change", "%s, by %s at %s, in db %d on %s", change.ID, change.Who, timeText(change.Time), change.DB, change.Server.Addr)
	switch {
	case here.succeeds(change.Server):
	case here.descendsFrom(change.Server):
		p.plan.addGuard(Risk, "wrong-server", "",
			"%s was a replica of %s, but not when change %s was made.", here.Addr, change.Server.Addr, change.ID)
	case here.Addr == change.Server.Addr:
		p.plan.addGuard(Risk, "wrong-server", "", "%s has restarted since change %s, or is another server now.", here.Addr, change.ID)
	default:
		p.plan.addGuard(Refusal, "wrong-server", fmt.Sprintf("Run keyheat %s %s.", verb, change.Server.Addr),
			"Change %s was made on another server than %s.", change.ID, here.Addr)
	}
	p.conn.selectDB(change.DB)
	return change, newestOn(here, entries[:at]), nil
}

// newestOn returns the newest of the entries that was made on this server, or nil.
func newestOn(here identity, entries []*journal.Entry) *journal.Entry {
	for _, e := range slices.Backward(entries) {
		if here.succeeds(e.Server) {
			return e
		}
	}
	return nil
}

func whyIneligible(e *journal.Entry) string {
	switch {
	case e.Undoes != "" && e.State != journal.Interrupted:
		return "it is itself an undo; make the first change again instead"
	case !e.Expires.IsZero() && time.Now().After(e.Expires):
		return "it has expired"
	case e.State == journal.Failed:
		return "it failed, and changed nothing"
	}
	return "it is " + string(e.State)
}
